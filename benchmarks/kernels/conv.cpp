// One layer's three passes, dense and at falling densities. GFLOP/s count the kept weights alone.
#include <fmt/format.h>

#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;

struct Convolution {
  std::int64_t batch, in, out, side, kernel, stride;

  Workload workload(Device device, int percent) const {
    const auto layer = std::make_shared<nn::Conv2d>(
        in, out, kernel,
        nn::Conv2dLayerOptions{.stride = stride, .padding = kernel / 2, .bias = false});
    nn::move_to(*layer, device);
    // Both in the layout that convolutions hand each other.
    const Tensor x =
        conv2d(randn({batch, 1, side, side}, {device}), randn({in, 1, 1, 1}, {device}));
    const Tensor dy = (*layer)(x).detach();
    if (percent < 100) {
      nn::prune(*layer, percent / 100.0);
      nn::to_sparse(*layer, {.always = true});
    }
    Workload made = of_kernels(device, [layer, x, dy] {
      static_cast<void>(backward((*layer)(track(x)), {.gradient = dy}));
    });
    made.flops = 6 * static_cast<double>(dy.numel() * in * kernel * kernel) * percent / 100;
    made.counters = [layer] {
      const nn::LayerSparsity estimate = nn::sparsity_report(*layer).layers.front();
      return Counters{{"modelled_Mcycles", 1e-6 * (estimate.is_sparse ? estimate.sparse_cycles
                                                                      : estimate.dense_cycles)}};
    };
    return made;
  }
};

void add_convolution(const std::string& name, const Sizes& sizes) {
  const Convolution layer{sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]};
  const std::string dense = name + "/dense";
  add_on_devices(dense, [=](Device device) { return layer.workload(device, 100); }, {}, "conv");
  for (const int percent : {50, 30, 10, 5, 1}) {
    add_on_devices(
        fmt::format("{}/d{}", name, percent),
        [=](Device device) { return layer.workload(device, percent); },
        {dense + "/cpu", dense + "/cuda"}, "sparse_conv");
  }
}

}  // namespace

std::vector<Family> conv_families() {
  return {{"conv/<batch>x<in>x<out>x<side>/k<kernel>s<stride>",
           {{20, 32, 64, 14, 5, 1},
            {20, 32, 32, 42, 3, 1},
            {20, 64, 64, 42, 3, 1},
            {20, 64, 128, 42, 3, 2},
            {20, 64, 128, 16, 3, 1},
            {20, 128, 128, 21, 3, 1},
            {20, 256, 256, 11, 3, 1},
            {20, 256, 256, 8, 3, 1},
            {20, 512, 512, 6, 3, 1},
            {20, 512, 512, 4, 3, 1},
            {20, 512, 512, 2, 3, 1},
            {20, 3136, 2048, 1, 1, 1}},
           add_convolution}};
}

}  // namespace bench
