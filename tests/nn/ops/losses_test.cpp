// Losses where little or nothing counts, and their errors. Their formulas are in the op table.
#include "reprise/nn/nn.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(MaskedLoss, IgnoresTargetsThatAreMissing) {
  const Tensor x = track(floats({1, 2, 3}));
  const Tensor target = floats({2, kNan, 5});
  const auto masked = [&] { return mse_loss(x, target, {.mask = !isnan(target)}); };
  for (const auto& [loss, dx] : values_and_gradients(x, masked)) {
    EXPECT_TRUE(holds(loss, {2.5}));
    EXPECT_TRUE(holds(dx, {-1, 0, -2}));
  }
}

TEST(MaskedLoss, IsZeroWithAZeroGradientIfEveryTargetIsMissing) {
  const Tensor x = track(floats({1, 2, 3}));
  const Tensor target = filled({3}, kNan);
  const Tensor mask = !isnan(target);
  const auto all_four = [&] {
    return stack({mse_loss(x, target, {mask}), l1_loss(x, target, {mask}),
                  smooth_l1_loss(x, target, {mask}),
                  binary_cross_entropy_with_logits(x, target, {mask})});
  };
  for (const auto& [losses, dx] : values_and_gradients(x, all_four)) {
    EXPECT_TRUE(holds(losses, {0, 0, 0, 0}));
    EXPECT_TRUE(holds(dx, {0, 0, 0}));
  }
}

TEST(SmoothL1, WithABetaOfZeroIsL1) {
  const Tensor x = track(floats({-2, 0, 1}));
  const Tensor loss = smooth_l1_loss(x, zeros_like(x), {.reduction = Reduction::sum, .beta = 0});
  EXPECT_TRUE(holds(loss, {3}));
  EXPECT_TRUE(holds(backward(loss)[x], {-1, 0, 1}));
}

TEST(CrossEntropy, OfAnEmptyBatchIsZeroWithZeroGradients) {
  nn::Linear layer(3, 2);
  nn::move_to(layer, test_device());
  const Tensor x = counting({0, 3});
  const Tensor labels = int64s({});
  const auto step = [&] {
    const Tensor logits = layer(x);
    const Tensor loss = cross_entropy(logits, labels, {.reduction = Reduction::sum});
    const Gradients gradients = backward(loss);
    return std::tuple(logits, loss, gradients[layer.weight], gradients[layer.bias]);
  };
  for (const auto& [logits, loss, dweight, dbias] : eager_and_replayed(step)) {
    EXPECT_EQ(logits.shape(), Shape(0, 2));
    EXPECT_TRUE(holds(loss, {0}));
    EXPECT_TRUE(holds(dweight, {0, 0, 0, 0, 0, 0}));
    EXPECT_TRUE(holds(dbias, {0, 0}));
  }
}

TEST(CrossEntropy, NeverLooksAtARowThatDoesNotCount) {
  const Tensor logits = track(floats({0, 0, kNan, kInf}, {2, 2}));
  for (const Tensor& loss : {cross_entropy(logits, int64s({1, -100})),
                             cross_entropy(logits, int64s({1, 9}), {.rows = int64s({0})}),
                             cross_entropy(logits, int64s({1, 9}), {.rows = int64s({1, 0}) > 0})}) {
    EXPECT_TRUE(is_close(loss, {0.693147}));
    EXPECT_TRUE(is_close(backward(loss)[logits], {0.5, -0.5, 0, 0}));
  }
}

TEST(CrossEntropy, ReportsALabelOutOfRange) {
  EXPECT_TRUE(throws([] { cross_entropy(counting({2, 3}), int64s({0, 3})).item(); },
                     {"cross_entropy: the index 3", "less than 3"}));
}

TEST(Losses, RefuseShapesThatWouldBroadcastByMistake) {
  const Tensor column = counting({3, 1});
  const Tensor row = counting({3});
  EXPECT_TRUE(throws([&] { mse_loss(column, row); }, {"mse_loss", "[3, 1]", "[3]"}));
  EXPECT_TRUE(throws([&] { binary_cross_entropy_with_logits(column, row); }, {"[3, 1]", "[3]"}));
  EXPECT_TRUE(throws([&] { l1_loss(row, row, {.mask = column > 0}); }, {"l1_loss", "[3, 1]"}));
  EXPECT_TRUE(throws([&] { cross_entropy(column, int64s({0, 0})); }, {"[3, 1]", "[2]"}));
}

TEST(Losses, RefuseLabelsAndMasksOfTheWrongType) {
  const Tensor x = counting({3});
  EXPECT_TRUE(throws([&] { cross_entropy(counting({3, 3}), x); }, {"cross_entropy", "float32"}));
  EXPECT_TRUE(throws([&] { mse_loss(x, x, {.mask = x}); }, {"mse_loss", "bool"}));
}

}  // namespace
}  // namespace reprise::test
