#include "core/ops/sample.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "reprise/core/creation.h"
#include "reprise/core/ops/view.h"
#include "support/device.h"

namespace reprise::test {
namespace {

bool has_batch_axis(const Input& input) {
  return input.fixed.empty() && std::ranges::count(input.shape, kBatch) > 0;
}

Input with_batch(Input input, std::int64_t batch) {
  if (has_batch_axis(input)) std::ranges::replace(input.shape, kBatch, batch);
  if (input.indexes_the_batch) input.high = static_cast<double>(batch);
  return input;
}

/// In [0, 1). The standard's distributions differ from one library to the next.
double unit(Random& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

Tensor upload(const Array& x, DType dtype) {
  return detail::with_element_type(dtype, [&]<class T>(T) {
    const auto values = std::make_unique<T[]>(x.values.size());
    std::ranges::transform(x.values, values.get(), [](double v) { return static_cast<T>(v); });
    return tensor(std::span(values.get(), x.values.size()), x.shape, test_device());
  });
}

double poison(DType dtype) { return is_floating(dtype) ? kNan : convert(-77777, dtype); }

/// x as a view that starts one position into each axis of a larger tensor.
Tensor embed(const Array& x, DType dtype, std::int64_t step) {
  Array whole{x.shape};
  for (std::int64_t& size : whole.shape) size = size * step + 2;
  whole.values.assign(whole.shape.product(), poison(dtype));
  reference::for_each(x.shape, [&](const Dims& position) {
    Dims place = position;
    for (std::int64_t& i : place) i = 1 + i * step;
    whole.values[whole.offset(place)] = x[position];
  });
  Tensor view = upload(whole, dtype);
  for (int axis = 0; axis < x.shape.size(); ++axis) view = slice(view, axis, 1, -1, step);
  return view;
}

Tensor transposed(const Array& x, DType dtype) {
  Dims backwards = x.shape;
  for (int axis = 0; axis < backwards.size(); ++axis) backwards[axis] = backwards.size() - 1 - axis;
  return permute(upload(reference::permute(x, backwards), dtype), backwards);
}

}  // namespace

bool has_batch(const OpCase& op_case) {
  return std::ranges::any_of(op_case.inputs, has_batch_axis);
}

bool has_fixed_inputs(const OpCase& op_case) {
  return std::ranges::any_of(op_case.inputs, [](const Input& x) { return !x.fixed.empty(); });
}

std::int64_t long_batch(const OpCase& op_case) {
  std::int64_t per_row = 1;
  for (const Input& input : op_case.inputs) {
    if (has_batch_axis(input)) per_row = std::max(per_row, input.shape.product() / kBatch);
  }
  return (large(70'000, 1'100) / per_row + 2) | 1;
}

Array draw(const Input& input, Random& random) {
  Array x{input.shape, input.fixed};
  const double range = input.high - input.low;
  if (input.fixed.empty()) {
    const std::int64_t count = input.shape.product();
    x.values.resize(count);
    for (std::int64_t i = 0; i < count; ++i) {
      const double place = static_cast<double>(i) + 0.25 + unit(random) / 2;
      x.values[i] = is_floating(input.dtype)
                        ? input.low + range * place / static_cast<double>(count)
                        : input.low + std::floor(range * unit(random));
      std::swap(x.values[i], x.values[random() % (i + 1)]);
    }
  }
  for (double& value : x.values) value = convert(value, input.dtype);
  return x;
}

Sample draw(const OpCase& op_case, std::int64_t batch, Random& random) {
  Sample sample;
  for (const Input& input : op_case.inputs) {
    sample.inputs.push_back(draw(with_batch(input, batch), random));
  }
  sample.expected = op_case.reference(sample.inputs);
  for (double& value : sample.expected.values) value = convert(value, op_case.result);
  sample.dy = draw(reals(sample.expected.shape), random);
  return sample;
}

double convert(double value, DType dtype) {
  switch (dtype) {
    case DType::boolean: return value != 0 ? 1 : 0;
    case DType::uint8: return static_cast<std::uint8_t>(static_cast<std::int64_t>(value));
    case DType::int32: return static_cast<std::int32_t>(static_cast<std::int64_t>(value));
    case DType::int64: return std::trunc(value);
    case DType::bfloat16: return static_cast<float>(BFloat16(static_cast<float>(value)));
    case DType::float32: break;
  }
  return static_cast<float>(value);
}

Tensor lay_out(const Array& x, DType dtype, Layout layout) {
  if (x.shape.empty() && layout != Layout::misaligned) return upload(x, dtype);
  switch (layout) {
    case Layout::misaligned:
      return reshape(embed({x.shape.product(), x.values}, dtype, 1), x.shape);
    case Layout::transposed: return transposed(x, dtype);
    case Layout::cropped: return embed(x, dtype, 1);
    case Layout::stepped: return embed(x, dtype, 2);
    case Layout::broadcast:
      if (x.values.empty()) break;
      return expand(upload(reference::slice(x, 0, 0, 1), dtype), x.shape);
    case Layout::contiguous: break;
  }
  return upload(x, dtype);
}

Array repeat_first(const Array& x) {
  return x.shape.empty() ? x : reference::slice(x, 0, 0, x.shape[0], 0);
}

}  // namespace reprise::test
