// The element types that tensor files hold, under each format's names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// Fills the buffer with a file's next bytes, or throws.
using ByteSource = std::function<void(std::span<char>)>;

/// The reader has checked that there are as many bytes as it will ask for.
inline ByteSource source_over(std::string_view bytes) {
  return [bytes](std::span<char> buffer) mutable {
    bytes.remove_prefix(bytes.copy(buffer.data(), buffer.size()));
  };
}

struct StoredType {
  std::string_view name;  ///< In safetensors.
  std::string_view numpy;
  std::string_view torch_dtype, torch_storage;
  std::uint64_t size;
  DType loaded_as;
  bool (*fill)(const ByteSource&, const Tensor&);  ///< False if a value does not fit.

  /// Null if no type has `name` in that column.
  static const StoredType* find(std::string_view StoredType::* column, std::string_view name);
  /// The one in which a tensor is saved.
  static const StoredType& of(DType dtype);

  /// From little-endian elements in row-major order. `what` names the file and the tensor.
  Tensor read(const ByteSource& source, const Shape& shape, const std::string& what) const;
};

/// The elements of a tensor as files hold them.
class StoredBytes {
 public:
  /// `what` names the file and the tensor.
  StoredBytes(const Tensor& x, const std::string& what);

  std::string_view view() const;

 private:
  Tensor host_;
};

}  // namespace reprise::detail
