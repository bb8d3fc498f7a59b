// Tensor factories, and the constants and live values that enter a trace from the host.
#include "reprise/core/creation.h"

#include <cmath>
#include <vector>

#include "compile/recorder.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/live.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/parallel.h"
#include "tensor/context.h"
#include "tensor/transfer.h"

namespace reprise {
namespace {

using detail::fail;
using detail::TensorAccess;

Tensor filled(const char* op, const Shape& shape, Scalar value, const TensorOptions& options) {
  Tensor x = detail::allocate(op, shape, options.dtype.value_or(DType::float32), options.device);
  detail::copy_into(op, x, value);
  return x;
}

TensorOptions options_of(const char* op, const Tensor& x) {
  detail::require_defined(op, x);
  return {.dtype = x.dtype(), .device = x.device()};
}

/// A vector of `count` values, each `value_at(position)`, which the host works out.
template <class Function>
Tensor sequence(const char* op, double count, const TensorOptions& options,
                const Function& value_at) {
  constexpr double kMaxCount = 0x1p33;
  constexpr std::int64_t kValuesPerTask = 16'384;
  if (!(count <= kMaxCount)) fail("{}: cannot make {} elements; the limit is 2^33.", op, count);
  using Value = detail::StoredAs<decltype(value_at(0))>;
  const auto length = static_cast<std::int64_t>(std::max(count, 0.));
  const detail::StorageRef storage =
      detail::allocate_storage(op, length * sizeof(Value), Device::cpu());
  auto* values = reinterpret_cast<Value*>(storage->data);
  kernels::parallel_for(length, kValuesPerTask, [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) values[i] = static_cast<Value>(value_at(i));
  });
  const bool is_ready = options.device.is_cpu() && detail::context.recorder == nullptr;
  const Tensor x = is_ready
                       ? TensorAccess::make(storage, dtype_of<Value>, length, 1)
                       : detail::from_host(values, length, dtype_of<Value>, length, options.device);
  return x.to(options.dtype.value_or(x.dtype()));
}

template <class T>
Tensor steps_from(T start, T step, double count, const TensorOptions& options) {
  return sequence("arange", count, options,
                  [=](std::int64_t i) { return start + static_cast<T>(i) * step; });
}

}  // namespace

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return detail::allocate("empty", shape, options.dtype.value_or(DType::float32), options.device);
}
Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return filled("zeros", shape, 0, options);
}
Tensor ones(const Shape& shape, const TensorOptions& options) {
  return filled("ones", shape, 1, options);
}
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return filled("full", shape, value, options);
}

Tensor empty_like(const Tensor& x) { return empty(x.shape(), options_of("empty_like", x)); }
Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), options_of("zeros_like", x)); }
Tensor ones_like(const Tensor& x) { return ones(x.shape(), options_of("ones_like", x)); }
Tensor full_like(const Tensor& x, Scalar value) {
  return full(x.shape(), value, options_of("full_like", x));
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  if (step.as<double>() == 0) fail("arange: the step is 0, so it would never reach {}.", end);
  const auto is_real = [](Scalar value) { return value.dtype() == DType::float32; };
  if (is_real(start) || is_real(end) || is_real(step)) {
    const double count = std::ceil((end.as<double>() - start.as<double>()) / step.as<double>());
    return steps_from(start.as<double>(), step.as<double>(), count, options);
  }
  const auto distance = static_cast<double>(end.as<long double>() - start.as<long double>());
  const double count = std::ceil(distance / step.as<double>());
  return steps_from(start.as<std::int64_t>(), step.as<std::int64_t>(), count, options);
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor linspace(double start, double end, std::int64_t count, const TensorOptions& options) {
  if (count < 0) fail("linspace: the count {} is negative.", count);
  const double step = count > 1 ? (end - start) / static_cast<double>(count - 1) : 0;
  // The steps may add up to a little more or less, which shows where the end is 0.
  return sequence("linspace", static_cast<double>(count), options, [=](std::int64_t i) {
    return i > 0 && i == count - 1 ? end : start + static_cast<double>(i) * step;
  });
}

Tensor eye(std::int64_t size, const TensorOptions& options) {
  Tensor x = filled("eye", {size, size}, 0, options);
  detail::copy_into("eye", detail::restride(x, size, size + 1), 1);
  return x;
}

namespace detail {

Tensor from_host(const void* values, std::int64_t count, DType dtype, const Shape& shape,
                 Device device) {
  Tensor x = allocate("tensor", shape, dtype, device);
  if (x.numel() != count) {
    fail("tensor: shape {} has {} elements, but {} values were given.", shape, x.numel(), count);
  }
  Storage& storage = *TensorAccess::storage(x);
  if (is_computed(storage)) write_from_host(device, storage.data, values, storage.bytes);
  if (context.recorder == nullptr) return x;
  // The plan keeps the values, and each call gets a copy that it may change or return.
  context.recorder->mark_constant(storage, values);
  return clone(x);
}

void check_row_length(std::size_t row, std::size_t length, std::size_t expected) {
  if (length == expected) return;
  fail("tensor: row {} has {} values, but row 0 has {}. Give all rows the same length.", row,
       length, expected);
}

Tensor live(const Shape& shape, DType dtype, Device device, LiveSource source) {
  Tensor x = allocate("live_value", shape, dtype, device);
  Storage& storage = *TensorAccess::storage(x);
  if (context.recorder != nullptr) {
    context.recorder->fill_live(storage, std::move(source));
    return x;
  }
  std::vector<std::byte> staged(device.is_cpu() ? 0 : storage.bytes);
  source.fill(device.is_cpu() ? storage.data : staged.data());
  write_from_host(device, storage.data, staged.data(), staged.size());
  return x;
}

}  // namespace detail
}  // namespace reprise
