// Second derivatives beyond the op table, and activation checkpointing.
#include "nn/functions/recorded.h"

namespace reprise::test {
namespace {

Gradients with_graph(const Tensor& loss) { return backward(sum(loss), {.create_graph = true}); }

TEST(CreateGraph, GivesDerivativesOfAnyOrderAndZeroForAConstantOne) {
  const Tensor x = track(floats({2}));
  Tensor y = x * x * x;
  for (const double expected : {12, 12, 6, 0, 0}) {
    y = with_graph(y)[x];
    EXPECT_TRUE(holds(y, {expected}));
  }
}

TEST(CreateGraph, NamesAnOpWithoutASecondDerivativeOnlyIfTheLossNeedsIt) {
  nn::Gru gru(2, 3);
  nn::move_to(gru, test_device());
  const Tensor x = track(noise({4, 1, 2})), gain = track(floats({2}));
  const auto own = [](const Tensor& in) {
    return with_gradient("mine", in * 2, {in},
                         [](const Tensor& dy, InputGradients& dx) { dx[0] = dy * 2; });
  };
  EXPECT_TRUE(throws([&] { return backward(sum(with_graph(own(x))[x])); },
                     {"mine", "no second derivative"}));
  const Gradients first = with_graph(square(gain) * gru(x).output);
  EXPECT_TRUE(throws([&] { return backward(sum(first[x])); }, {"gru", "no second derivative"}));
  EXPECT_TRUE(matches(backward(sum(with_graph(square(gain) * gru(x).output)[gain]))[gain],
                      reshape(2 * sum(gru(x).output), 1)));
}

TEST(CreateGraph, PassesThroughDropoutsOwnMask) {
  const Tensor x = track(filled({40}, 3));
  const Tensor y = dropout(x, 0.5);
  EXPECT_TRUE(same_bits(backward(sum(with_graph(square(y))[x]))[x], y.detach() / 6 * 8));
}

TEST(CreateGraph, KeepsSumsOfGradientsDifferentiableOrRefusesThem) {
  const Tensor x = track(floats({3}));
  Gradients total = with_graph(square(x));
  total += with_graph(square(x));
  total *= 0.5;
  EXPECT_TRUE(holds(backward(total[x], {.retain_graph = true})[x], {2}));
  total += backward(square(x));
  EXPECT_TRUE(throws([&] { return backward(x + total[x]); }, {"from a gradient", "create_graph"}));
}

TEST(CreateGraph, RefusesAPenaltyOnAPrunedParametersGradient) {
  nn::Linear layer(4, 4);
  nn::move_to(layer, test_device());
  nn::set_mask(layer.weight, noise({4, 4}) > 0);
  const Tensor x = track(noise({2, 4}));
  const Gradients first = with_graph(square(layer(x)));
  EXPECT_TRUE(throws([&] { return backward(sum(first[layer.weight])); },
                     {"pruned", "no second derivative"}));
  EXPECT_TRUE(backward(sum(first[x])).contains(layer.weight));
}

struct Blocks {
  nn::Sequential inner{nn::Linear(5, 5), nn::BatchNorm1d(5), nn::Dropout{0.3}, nn::Tanh{}};
  nn::Linear outer{5, 5};
  REPRISE_FIELDS(inner, outer)
};

/// The weights and statistics after a few steps with a gradient penalty.
TensorMap trained_blocks(bool recomputes, const CompileOptions& options) {
  manual_seed(3);
  Blocks model;
  nn::move_to(model, test_device());
  nn::Sgd sgd(model, {.lr = 0.01});
  const auto apply = [recomputes](const auto& block, const Tensor& x) {
    return recomputes ? checkpoint(block, x) : block(x);
  };
  const auto whole = [&](const Tensor& x) {
    return dropout(model.outer(apply(model.inner, x)), 0.2) + x;
  };
  auto step = compile(
      [&](const Tensor& batch) {
        const Tensor x = track(batch);
        const Tensor y = square(apply(whole, apply(whole, x)));
        sgd.update(backward(mean(y) + mean(square(with_graph(y)[x]))));
      },
      options);
  for (int i = 0; i < 5; ++i) step(noise({6, 5}));
  return nn::state_dict(model);
}

TEST(ActivationCheckpoint, TrainsAsWithoutItThoughNestedAndRandom) {
  const TensorMap expected = trained_blocks(false, {.enabled = false});
  for (const CompileOptions& options :
       {CompileOptions{.enabled = false}, {}, {.assume_static = true}}) {
    for (const auto& [name, x] : trained_blocks(true, options))
      EXPECT_TRUE(matches(x, expected.at(name))) << name;
  }
}

TEST(ActivationCheckpoint, KeepsNothingFromInsideItsBlock) {
  const Tensor x = track(noise({1024}));
  const auto block = [](Tensor h) {
    for (int i = 0; i < 8; ++i) h = tanh(h);
    return h;
  };
  const auto held_by = [](const auto& make) {
    const auto before = memory_stats(test_device()).in_use_bytes;
    const Tensor y = make();
    return memory_stats(test_device()).in_use_bytes - before;
  };
  EXPECT_EQ(8 * held_by([&] { return checkpoint(block, x); }), held_by([&] { return block(x); }));
}

TEST(ActivationCheckpoint, RefusesABlockThatWouldNotRepeat) {
  const Parameter w(floats({2}));
  const Buffer calls(floats({0}));
  const Tensor counting_block = checkpoint([&] {
    assign(calls, calls.value() + 1);
    return w * 3;
  });
  EXPECT_TRUE(throws([&] { return backward(counting_block); }, {"checkpoint"}));
  const Tensor y = checkpoint([&] { return square(w); });
  assign(w, 5);
  EXPECT_TRUE(throws([&] { return backward(y); }, {"checkpoint", "overwritten"}));
}

}  // namespace
}  // namespace reprise::test
