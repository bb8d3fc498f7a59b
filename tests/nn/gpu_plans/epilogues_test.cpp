// What a GPU's plan folds into products, layer norms and updates. It changes no bit.
#include "replays.h"

namespace reprise::test {
namespace {

TEST(GpuEpilogue, ABiasGradientComesWithTheProductOrInABatch) {
  std::vector<nn::Linear> layers;
  layers.reserve(3);
  for (int i = 0; i < 3; ++i) layers.push_back(on_gpu(nn::Linear(12, 12)));
  const Tensor x = noise({300, 12}), dy = noise({300, 12});
  const auto step = [&] {
    return backward(layers[2](layers[1](layers[0](x))), {.gradient = dy}).values();
  };
  constexpr int kProducts = 2 + 2 + 3;
  for (const auto& [name, sums] : {std::pair{"cublaslt", 0}, {"gemm_fp32", 1}}) {
    const ForceCandidates force(name);
    const Replay replay = checked_replay(step);
    // A real cuBLASLt may have no such epilogue for the shape.
    if (is_emulated()) {
      EXPECT_EQ(replay.launches, kProducts + sums) << replay.ops;
    }
    EXPECT_TRUE(is_close(backward(layers[0](x), {.gradient = dy})[layers[0].bias], sum(dy, 0),
                         {.absolute = 1e-4}));
  }
}

TEST(GpuEpilogue, ALayerNormTakesItsDropoutAndResidual) {
  for (const Shape& shape : {Shape{9, 36}, Shape{9, 37}, Shape{2, 4100}}) {
    const Tensor x = noise(shape), weight = noise({shape[1]});
    const Tensor skip = reshape(slice(noise({x.numel() + 1}), 0, 1), shape);
    const auto launches_of = [&](const std::function<Tensor()>& input) {
      return checked_replay([&] {
               const Tensor sum = input();
               return Tensors{layer_norm(sum, weight, weight), sum};
             })
          .launches;
    };
    EXPECT_EQ(launches_of([&] { return x + skip; }), 1) << shape;
    EXPECT_EQ(launches_of([&] { return dropout(x, 0.3) + skip; }), 1) << shape;
    EXPECT_EQ(launches_of([&] { return x + dropout(skip, 0.3); }), 1) << shape;
    EXPECT_EQ(launches_of([&] { return x + weight; }), 2) << shape;
    const auto twice = [&] {
      const Tensor dropped = dropout(x, 0.3);
      return dropped + dropped;
    };
    EXPECT_EQ(launches_of(twice), 2) << shape;
  }
}

TEST(GpuEpilogue, AnUpdateReadsAFiltersGradientAsItLies) {
  set_deterministic(true);
  const ForceCandidates force("cudnn_conv");
  for (const Precision arithmetic : {Precision::fp32, Precision::bf16}) {
    const PrecisionScope scope(arithmetic);
    const auto conv = on_gpu(nn::Conv2d(15, 17, 3, {.bias = false}));
    const Tensor initial = clone(conv.weight.value()), images = noise({4, 15, 32, 32});
    nn::Sgd sgd(conv, {.lr = 0.1});
    const auto train = [&](bool keeps_gradient) {
      return checked_replay([&] {
        assign(conv.weight, initial);
        const Gradients gradients = backward(mean(square(conv(images))));
        sgd.update(gradients);
        Tensors results{clone(conv.weight.value())};
        if (keeps_gradient) results.push_back(gradients[conv.weight]);
        return results;
      });
    };
    EXPECT_LT(train(false).bytes, train(true).bytes);
  }
}

}  // namespace
}  // namespace reprise::test
