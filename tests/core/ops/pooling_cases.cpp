// Pooling, in both layouts. tests/nn/ops/pooling_test.cpp holds the corners to PyTorch.
#include <algorithm>

#include "core/ops/op_case.h"
#include "reprise/nn/pooling.h"
#include "support/layouts.h"

namespace reprise::test {
namespace {

/// For each output of an axis, the positions that it reads. Some may be padding.
using Windows = std::vector<std::vector<std::int64_t>>;

Windows sliding(std::int64_t outputs, std::int64_t size, std::int64_t stride,
                std::int64_t padding = 0, std::int64_t dilation = 1) {
  Windows windows(outputs);
  for (std::int64_t i = 0; i < outputs * size; ++i) {
    windows[i / size].push_back(i / size * stride + i % size * dilation - padding);
  }
  return windows;
}

double largest(const Lane& values, double) { return std::ranges::max(values); }
double mean_with_padding(const Lane& values, double taps) { return reference::sum(values) / taps; }
double mean_of_image(const Lane& values, double) {
  return reference::sum(values) / static_cast<double>(values.size());
}

/// A sequence has the one window `{{0}}` for `down`.
void add_layouts(OpTable& table, const std::string& name, const Shape& shape,
                 const std::function<Tensor(const Tensor&)>& op, const Windows& down,
                 const Windows& across, double (*combine)(const Lane&, double taps)) {
  const auto reference = [=](const Arrays& x) {
    Array image = x[0];
    if (shape.size() == 3) image.shape.insert(2, 1);
    const Shape& size = image.shape;
    Array y =
        reference::tabulate({size[0], size[1], down.size(), across.size()}, [&](const Dims& at) {
          Lane values;
          for (const std::int64_t row : down[at[2]]) {
            for (const std::int64_t column : across[at[3]]) {
              if (row < 0 || row >= size[2] || column < 0 || column >= size[3]) continue;
              values.push_back(image[{at[0], at[1], row, column}]);
            }
          }
          return combine(values, static_cast<double>(down[at[2]].size() * across[at[3]].size()));
        });
    if (shape.size() == 3) y.shape.erase(2);
    return y;
  };
  table.push_back({name, {reals(shape)}, [=](const Tensors& x) { return op(x[0]); }, reference});
  table.push_back({name + "_batch_last",
                   {reals(shape)},
                   [=](const Tensors& x) { return op(with_batch_last(x[0])); },
                   reference});
}

}  // namespace

void add_pooling_cases(OpTable& table) {
  const Shape images{kBatch, 2, 6, 7};
  const Shape sequences{kBatch, 2, 7};
  const Windows one{{0}};
  const Windows thirds{{0, 1, 2}, {2, 3, 4}, {4, 5, 6}};
  add_layouts(table, "max_pool2d", images, nn::MaxPool2d{2}, sliding(3, 2, 2), sliding(3, 2, 2),
              largest);
  add_layouts(table, "max_pool2d_overlapping", images,
              nn::MaxPool2d{3, {.stride = 2, .padding = 1}}, sliding(3, 3, 2, 1),
              sliding(4, 3, 2, 1), largest);
  add_layouts(table, "max_pool1d_dilated", sequences,
              nn::MaxPool1d{2, {.stride = 2, .dilation = 3, .ceil_mode = true}}, one,
              sliding(3, 2, 2, 0, 3), largest);
  add_layouts(table, "avg_pool2d", images, nn::AvgPool2d{{2, 3}, {.stride = {1, 2}, .padding = 1}},
              sliding(7, 2, 1, 1), sliding(4, 3, 2, 1), mean_with_padding);
  add_layouts(table, "avg_pool1d", sequences,
              nn::AvgPool1d{3, {.padding = 1, .count_include_pad = false}}, one,
              sliding(3, 3, 3, 1), mean_of_image);
  add_layouts(table, "adaptive_max_pool2d", images, nn::AdaptiveMaxPool2d{{2, 3}}, sliding(2, 3, 3),
              thirds, largest);
  add_layouts(table, "adaptive_max_pool1d", sequences, nn::AdaptiveMaxPool1d{3}, one, thirds,
              largest);
  add_layouts(table, "adaptive_avg_pool2d", images, nn::AdaptiveAvgPool2d{1}, sliding(1, 6, 1),
              sliding(1, 7, 1), mean_of_image);
  add_layouts(table, "adaptive_avg_pool1d", sequences, nn::AdaptiveAvgPool1d{3}, one, thirds,
              mean_of_image);
}

}  // namespace reprise::test
