// One layer's three passes, dense and at falling densities. GFLOP/s count the kept weights alone.
#include <fmt/format.h>

#include "common/harness.h"
#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;

constexpr std::int64_t kBatch = 20;

struct Layer {
  std::int64_t in, out, side, kernel, stride;

  Workload workload(Device device, int percent) const {
    const auto layer = std::make_shared<nn::Conv2d>(
        in, out, kernel,
        nn::Conv2dLayerOptions{.stride = stride, .padding = kernel / 2, .bias = false});
    nn::move_to(*layer, device);
    // Both in the layout that convolutions hand each other.
    const Tensor x =
        conv2d(randn({kBatch, 1, side, side}, {device}), randn({in, 1, 1, 1}, {device}));
    const Tensor dy = (*layer)(x).detach();
    if (percent < 100) {
      nn::prune(*layer, percent / 100.0);
      nn::to_sparse(*layer, {.always = true});
    }
    Workload made = of_ops(device, [layer, x, dy] {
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

constexpr Layer kLayers[] = {{32, 64, 14, 5, 1},   {32, 32, 42, 3, 1},  {64, 64, 42, 3, 1},
                             {64, 128, 42, 3, 2},  {64, 128, 16, 3, 1}, {128, 128, 21, 3, 1},
                             {256, 256, 11, 3, 1}, {256, 256, 8, 3, 1}, {512, 512, 6, 3, 1},
                             {512, 512, 4, 3, 1},  {512, 512, 2, 3, 1}, {3136, 2048, 1, 1, 1}};

}  // namespace

void add_conv_kernels() {
  for (const Layer& layer : kLayers) {
    for (const int percent : {100, 50, 30, 10, 5, 1}) {
      for (const Device device : devices()) {
        add(fmt::format("conv/{0}x{1}x{2}x{2}/k{3}s{4}/{5}/{6}", layer.in, layer.out, layer.side,
                        layer.kernel, layer.stride,
                        percent == 100 ? "dense" : fmt::format("d{}", percent), name_of(device)),
            [=] { return layer.workload(device, percent); });
      }
    }
  }
}

}  // namespace bench
