// Convolutions. tests/nn/layers/conv_test.cpp has the shapes that reach every method and tile.
#include "core/ops/sample.h"
#include "reprise/core/ops/conv.h"

namespace reprise::test {
namespace {

Array convolved(const Array& x, const Array& weight, const Array& bias, const Conv2dOptions& o) {
  const auto outputs = [&](int axis, std::int64_t stride, std::int64_t padding, std::int64_t gap) {
    return (x.shape[axis] + 2 * padding - (weight.shape[axis] - 1) * gap - 1) / stride + 1;
  };
  const Shape shape{x.shape[0], weight.shape[0],
                    outputs(2, o.stride.height, o.padding.height, o.dilation.height),
                    outputs(3, o.stride.width, o.padding.width, o.dilation.width)};
  return reference::tabulate(shape, [&](const Dims& at) {
    double sum = bias.values[at[1]];
    const std::int64_t first = at[1] / (shape[1] / o.groups) * weight.shape[1];
    reference::for_each({weight.shape[1], weight.shape[2], weight.shape[3]}, [&](const Dims& tap) {
      const std::int64_t row =
          at[2] * o.stride.height + tap[1] * o.dilation.height - o.padding.height;
      const std::int64_t column =
          at[3] * o.stride.width + tap[2] * o.dilation.width - o.padding.width;
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) return;
      sum += x[{at[0], first + tap[0], row, column}] * weight[{at[1], tap[0], tap[1], tap[2]}];
    });
    return sum;
  });
}

OpCase conv2d_case(const std::string& name, const Shape& x, const Shape& weight,
                   const Conv2dOptions& options) {
  return {"conv2d_" + name,
          {reals(x), reals(weight), reals(weight[0])},
          [=](const Tensors& in) { return conv2d(in[0], in[1], in[2], options); },
          [=](const Arrays& in) { return convolved(in[0], in[1], in[2], options); }};
}

Array as_one_row(Array x) {
  x.shape.insert(2, 1);
  return x;
}

}  // namespace

void add_conv_cases(OpTable& table) {
  table.push_back(conv2d_case("padded", {kBatch, 2, 4, 6}, {3, 2, 2, 3}, {.padding = {1, 0}}));
  table.push_back(conv2d_case("strided_in_groups", {kBatch, 4, 6, 4}, {2, 2, 2, 2},
                              {.stride = {2, 1}, .dilation = {1, 2}, .groups = 2}));
  table.push_back({"conv1d",
                   {reals({kBatch, 2, 19}), reals({3, 2, 2}), reals(3)},
                   [](const Tensors& in) {
                     return conv1d(in[0], in[1], in[2], {.stride = 2, .padding = 1, .dilation = 3});
                   },
                   [](const Arrays& in) {
                     Array y = convolved(as_one_row(in[0]), as_one_row(in[1]), in[2],
                                         {.stride = {1, 2}, .padding = {0, 1}, .dilation = {1, 3}});
                     y.shape.erase(2);
                     return y;
                   }});
}

}  // namespace reprise::test
