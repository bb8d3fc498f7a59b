// Pickles as Python 2 wrote the Planetoid files. Each function returns the opcodes of one value.
#pragma once

#include <map>
#include <string>
#include <type_traits>
#include <vector>

namespace reprise::test::pickle {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string file(const std::string& value) { return "\x80\x02" + value + "."; }
inline std::string integer(int value) { return "J" + bytes_of<int>({value}); }
inline std::string tuple(const std::string& items) { return "(" + items + "t"; }

inline std::string text(const std::string& value) {
  return "T" + bytes_of<int>({static_cast<int>(value.size())}) + value;
}

inline std::string call(const std::string& module, const std::string& name,
                        const std::string& arguments) {
  return "c" + module + "\n" + name + "\n" + tuple(arguments) + "R";
}

/// T is int or float.
template <class T>
std::string array(const std::vector<int>& shape, const std::vector<T>& values) {
  std::string sizes;
  for (const int size : shape) sizes += integer(size);
  const std::string dtype = call("numpy", "dtype", text(std::is_integral_v<T> ? "i4" : "f4")) +
                            tuple(integer(3) + text("<")) + "b";
  return call("numpy.core.multiarray", "_reconstruct", "") +
         tuple(integer(1) + tuple(sizes) + dtype + "\x89" + text(bytes_of(values))) + "b";
}

inline std::string csr(int rows, int width, const std::vector<int>& offsets,
                       const std::vector<int>& columns, const std::vector<float>& values) {
  const auto vector = [](const auto& items) {
    return array({static_cast<int>(items.size())}, items);
  };
  return "cscipy.sparse.csr\ncsr_matrix\n)\x81}(" + text("_shape") +
         tuple(integer(rows) + integer(width)) + text("indptr") + vector(offsets) +
         text("indices") + vector(columns) + text("data") + vector(values) + "ub";
}

inline std::string graph(const std::map<int, std::vector<int>>& neighbours) {
  std::string items;
  for (const auto& [node, others] : neighbours) {
    items += integer(node) + "](";
    for (const int other : others) items += integer(other);
    items += "e";
  }
  return call("collections", "defaultdict", "c__builtin__\nlist\n") + "(" + items + "u";
}

}  // namespace reprise::test::pickle
