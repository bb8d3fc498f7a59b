// The element types that tensor files hold, under each format's names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "reprise/core/detail/input_file.h"
#include "reprise/core/tensor.h"

namespace reprise::detail {

struct StoredType {
  std::string_view name;  ///< The name in safetensors.
  std::string_view numpy;
  std::string_view torch_dtype, torch_storage;
  std::uint64_t size;
  DType loaded_as;
  /// Converts `count` elements. False if a value does not fit. Null if the type needs no
  /// conversion.
  bool (*convert)(const char* from, char* to, std::size_t count);
  /// Reads one little-endian element, which need not be aligned.
  double (*to_double)(const char* from);

  /// Null if no type has `name` in that column.
  static const StoredType* find(std::string_view StoredType::* column, std::string_view name);
  /// The stored type in which a tensor of `dtype` is saved.
  static const StoredType& of(DType dtype);
  /// This type or, for bfloat16, the one that loads unconverted.
  const StoredType& keeping_bfloat16(bool keeps) const;

  /// A row-major tensor from little-endian elements, in no more memory than its own. `what` names
  /// the file and the tensor.
  Tensor read(const ByteSource& source, const Shape& shape, const std::string& what,
              bool is_column_major = false) const;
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
