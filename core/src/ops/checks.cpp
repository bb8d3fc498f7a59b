// The checks of operands that ops share: types, shapes, axes and indices.
#include <algorithm>
#include <limits>

#include "reprise/core/detail/op_support.h"
#include "tensor/allocator.h"

namespace reprise::detail {

void require_defined(const char* op, const Tensor& x, const char* role) {
  if (!x.defined())
    fail("{}: {} is undefined: a Tensor or Parameter that was never set.", op, role);
}

void require_type(const char* op, const Tensor& x, DType dtype, const char* role) {
  require_defined(op, x, role);
  if (x.dtype() == dtype) return;
  fail("{}: {} must be {}, but is {} {}. Convert it with to(DType::{}).", op, role, dtype,
       x.dtype(), x.shape(), dtype == DType::boolean ? "boolean" : to_string(dtype));
}

void require_writable(const char* op, const Tensor& x) {
  if (!TensorAccess::storage(x)->is_sealed()) return;
  if (is_adopted(*TensorAccess::storage(x))) {
    fail("{}: the tensor of shape {} wraps const memory. Write to a clone of it.", op, x.shape());
  }
  fail(
      "{}: the tensor of shape {} belongs to a pruned parameter, whose pruned weights must stay "
      "zero. Use assign(parameter, values), or nn::unprune first.",
      op, x.shape());
}

void require_float(const char* op, const Tensor& x, const char* role) {
  require_type(op, x, DType::float32, role);
}

void require_floating(const char* op, const Tensor& x, const char* role) {
  if (!is_bf16(x)) require_float(op, x, role);
}

void require_indices(const char* op, const Tensor& x, const char* role) {
  require_defined(op, x, role);
  if (x.dtype() == DType::int32 || x.dtype() == DType::int64) return;
  fail("{}: {} must be int32 or int64, not {} {}.", op, role, x.dtype(), x.shape());
}

void require_shape(const char* op, const Tensor& x, const Shape& shape, const char* role) {
  require_defined(op, x, role);
  if (x.shape() != shape) fail("{}: {} must have shape {}, not {}.", op, role, shape, x.shape());
}

int to_axis(const char* op, std::int64_t dim, const Shape& shape, int extra) {
  const int rank = shape.size() + extra;
  if (rank == 0) fail("{}: a scalar has no axis {}.", op, dim);
  if (dim < -rank || dim >= rank) {
    fail("{}: the axis {} is out of range for shape {}: it must be from {} to {}.", op, dim, shape,
         -rank, rank - 1);
  }
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

std::vector<std::int32_t> checked_indices(const char* op, const Tensor& x, std::int64_t limit,
                                          const char* role) {
  require_indices(op, x, role);
  refuse_in_compiled_step(op);
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  if (x.numel() > kMost || limit > kMost) {
    fail("{}: {} has {} indices below {}, but both are limited to {}.", op, role, x.numel(), limit,
         kMost);
  }
  const std::vector<std::int64_t> wide = x.to_vector<std::int64_t>();
  const auto bad = std::find_if(wide.begin(), wide.end(),
                                [&](std::int64_t index) { return index < 0 || index >= limit; });
  if (bad != wide.end()) {
    fail(
        "{}: {} at position {} is {}, which is out of range: it must be at least 0 and less than "
        "{}.",
        op, role, bad - wide.begin(), *bad, limit);
  }
  return {wide.begin(), wide.end()};
}

}  // namespace reprise::detail
