// Zero-copy tensors over memory that is not the library's. See also dlpack.h and eigen.h.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>

#include "reprise/core/tensor.h"

namespace reprise {

struct WrapOptions {
  /// In elements. Left out, the layout is row-major.
  std::optional<Strides> strides = std::nullopt;
  Device device = Device::cpu();  ///< Where the memory is.
  /// Held for as long as any tensor views the memory. Without an owner, the memory must outlive the
  /// tensors.
  std::shared_ptr<const void> owner = nullptr;
};

namespace detail {

Tensor wrap_memory(const char* op, const void* data, DType dtype, bool is_writable,
                   const Shape& shape, const WrapOptions& options);
/// The first element of x, for code outside the library, once the device has finished with it.
void* lend_memory(const char* op, const Tensor& x, bool for_writing);
bool is_writable(const Tensor& x);

}  // namespace detail

/// A tensor over `data`, without a copy. If T is const, writing to the tensor throws. The library
/// cannot see your own writes, so make none between a forward pass and its `backward`.
template <class T>
  requires Element<std::remove_const_t<T>>
Tensor wrap(T* data, const Shape& shape, const WrapOptions& options = {}) {
  return detail::wrap_memory("wrap", data, dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>,
                             shape, options);
}

}  // namespace reprise
