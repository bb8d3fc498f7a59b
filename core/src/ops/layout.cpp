// Allocation of tensors, and the arithmetic of strides and broadcasting.
#include <algorithm>

#include "compile/recorder.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "tensor/allocator.h"

namespace reprise::detail {
namespace {

std::size_t checked_bytes(const char* op, const Shape& shape, DType dtype) {
  constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;
  std::int64_t extent = 1;  // Without the empty axes, which strides skip too.
  for (const std::int64_t size : shape) {
    if (size < 0) fail("{}: the shape {} has a negative size.", op, shape);
    if (__builtin_mul_overflow(extent, std::max<std::int64_t>(size, 1), &extent) ||
        extent > kMaxElements) {
      fail("{}: the shape {} is too large: a tensor has at most 2^56 elements.", op, shape);
    }
  }
  return shape.product() * size_of(dtype);
}

StorageRef storage_for(const char* op, const Shape& shape, DType dtype, Device device) {
  const std::size_t bytes = checked_bytes(op, shape, dtype);
  return context.recorder != nullptr ? context.recorder->allocate(op, bytes, device)
                                     : allocate_storage(op, bytes, device);
}

}  // namespace

Tensor allocate(const char* op, const Shape& shape, const Strides& strides, DType dtype,
                Device device) {
  return TensorAccess::make(storage_for(op, shape, dtype, device), dtype, shape, strides);
}

Tensor allocate(const char* op, const Shape& shape, DType dtype, Device device) {
  StorageRef storage = storage_for(op, shape, dtype, device);  // Checks the shape first.
  return TensorAccess::make(std::move(storage), dtype, shape, contiguous_strides(shape));
}

Tensor restride(const Tensor& x, const Shape& shape, const Strides& strides, std::int64_t shift) {
  // An empty view stays where it is, rather than point past the end.
  const std::int64_t offset = TensorAccess::offset(x) + (shape.product() == 0 ? 0 : shift);
  return TensorAccess::make(StorageRef(TensorAccess::storage(x)), x.dtype(), shape, strides,
                            offset);
}

Strides dense_strides(const Tensor& x) {
  if (x.is_contiguous()) return contiguous_strides(x.shape());
  // Dense strides are 1, then the length of that axis, and so on through every axis.
  for (std::int64_t expected = 1; expected < x.numel();) {
    int axis = 0;
    while (axis < x.rank() && (x.shape()[axis] == 1 || x.strides()[axis] != expected)) ++axis;
    if (axis == x.rank()) return contiguous_strides(x.shape());
    expected *= x.shape()[axis];
  }
  return x.strides();
}

Dims memory_order(const Tensor& x) {
  const Strides strides = dense_strides(x);
  Dims order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    // An axis of length 1 stays behind the one before it, since its stride means nothing.
    int place = order.size();
    for (int other = place - 1; other >= 0 && x.shape()[axis] > 1; --other) {
      if (x.shape()[order[other]] > 1 && strides[order[other]] < strides[axis]) place = other;
    }
    order.insert(place, axis);
  }
  return order;
}

Dims inverse_of(const Dims& order) {
  Dims inverse = order;
  for (int place = 0; place < order.size(); ++place) inverse[order[place]] = place;
  return inverse;
}

Strides strides_in_order(const Shape& shape, const Dims& order) {
  Shape ordered;
  for (const std::int64_t axis : order) ordered.push_back(shape[axis]);
  const Strides contiguous = contiguous_strides(ordered);
  Strides strides;
  for (const std::int64_t place : inverse_of(order)) strides.push_back(contiguous[place]);
  return strides;
}

Tensor with_strides(const char* op, const Tensor& x, const Strides& strides) {
  bool matches = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    matches = matches && (x.shape()[axis] == 1 || x.strides()[axis] == strides[axis]);
  }
  if (matches || x.numel() == 0) return restride(x, x.shape(), strides);
  Tensor copy = allocate(op, x.shape(), strides, x.dtype(), x.device());
  copy_into(op, copy, x);
  return copy;
}

Tensor plain(const Tensor& x) { return x.defined() ? contiguous(without_bf16(x.detach())) : x; }

Tensor fold(const Tensor& x, int first, int last) {
  Shape shape{1, 1, 1};
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis < first ? 0 : axis < last ? 1 : 2] *= x.shape()[axis];
  }
  return restride(x, shape, contiguous_strides(shape));
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    std::int64_t& size = result[result.size() - shorter.size() + i];
    if (size != shorter[i] && size != 1 && shorter[i] != 1) {
      fail("{}: cannot broadcast {} with {}: counted from the last axis, sizes must be equal or 1.",
           op, a, b);
    }
    if (size == 1) size = shorter[i];
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  return std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
}

Strides broadcast_strides(const Tensor& x, const Shape& shape) {
  Strides strides = shape;
  for (int axis = 0, own = x.rank() - shape.size(); axis < shape.size(); ++axis, ++own) {
    strides[axis] = own >= 0 && x.shape()[own] == shape[axis] ? x.strides()[own] : 0;
  }
  return strides;
}

}  // namespace reprise::detail
