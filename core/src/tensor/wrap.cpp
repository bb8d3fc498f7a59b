// Zero-copy exchange of memory with other libraries: wrapping theirs, and lending a tensor's.
#include "reprise/core/wrap.h"

#include "compile/recorder.h"
#include "reprise/core/detail/op_support.h"
#include "tensor/allocator.h"
#include "tensor/extent.h"

namespace reprise::detail {

Tensor wrap_memory(const char* op, const void* data, DType dtype, bool is_writable,
                   const Shape& shape, const WrapOptions& options) {
  refuse_in_compiled_step(op);
  if (!is_valid_shape(shape)) {
    fail("{}: the shape {} has a negative size, or too many elements.", op, shape);
  }
  const Strides strides = options.strides.value_or(contiguous_strides(shape));
  const std::optional<std::int64_t> extent = extent_of(shape, strides);
  if (!extent) {
    fail("{}: the strides {} do not suit the shape {}: each axis needs one, and none is negative.",
         op, strides, shape);
  }
  if (data == nullptr && *extent > 0) {
    fail("{}: the pointer is null, but the shape {} has elements.", op, shape);
  }
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    fail("{}: the address {} is not aligned for {}. Copy the data with tensor().", op, data, dtype);
  }
  // Kernels may count on an address that is not null.
  if (*extent == 0) return allocate(op, shape, dtype, options.device);

  StorageRef storage = adopt_storage(static_cast<std::byte*>(const_cast<void*>(data)),
                                     *extent * size_of(dtype), options.device, options.owner);
  if (!is_writable) storage->seal();
  return TensorAccess::make(std::move(storage), dtype, shape, strides);
}

bool is_writable(const Tensor& x) { return x.defined() && !TensorAccess::storage(x)->is_sealed(); }

void* lend_memory(const char* op, const Tensor& x, bool for_writing) {
  refuse_in_compiled_step(op);
  require_defined(op, x, "the tensor");
  Storage& storage = *TensorAccess::storage(x);
  require_computed(op, storage);
  if (for_writing) require_writable(op, x);
  synchronize(x.device());
  if (for_writing) storage.expose();
  const kernels::In view = x;
  return view.address;
}

}  // namespace reprise::detail
