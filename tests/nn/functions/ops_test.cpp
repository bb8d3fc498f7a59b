// The ops that are composed of others.
#include <cmath>

#include "nn/functions/recorded.h"

namespace reprise::test {
namespace {

TEST(LikePyTorch, Rearranging) {
  expect_recorded("flip", [](Inputs x) { return flip(x[0], {0, -1}); });
  expect_recorded("flip_integers", [](Inputs x) { return flip(x[0], 1); });
  expect_recorded("roll", [](Inputs x) { return roll(x[0], {1, -7}, {0, 2}); });
  expect_recorded("roll_flat", [](Inputs x) { return roll(x[0], 4); });
  expect_recorded("repeat", [](Inputs x) { return repeat(x[0], {2, 3, 1, 2}); });
  expect_recorded("repeat_many_axes", [](Inputs x) { return repeat(x[0], {2, 2, 2, 2, 2}); });
  expect_recorded("tril", [](Inputs x) { return tril(x[0], -1); });
  expect_recorded("triu", [](Inputs x) { return triu(x[0], 1); });
}

TEST(LikePyTorch, Reductions) {
  expect_recorded("logsumexp", [](Inputs x) { return logsumexp(x[0] * 50, {0, 2}); });
  expect_recorded("logsumexp_kept", [](Inputs x) { return logsumexp(x[0], 1, {.keepdim = true}); });
  expect_recorded("logsumexp_infinite", [](Inputs x) { return logsumexp(unsqueeze(x[0], 1), 1); });
  expect_recorded("prod", [](Inputs x) { return prod(x[0], 1); });
  expect_recorded("prod_of_all", [](Inputs x) { return prod(x[0]); });
  expect_recorded("prod_integers", [](Inputs x) { return prod(x[0], 0, {.keepdim = true}); });
}

TEST(OnePassKernels, EqualTheComposedOpsInEveryLayout) {
  const Tensor whole = randint({5, 290, 37}, 1, 9, {.device = test_device()});
  for (const Dims& order : {Dims{0, 1, 2}, {0, 2, 1}, {2, 0, 1}}) {
    const Tensor integers = permute(whole, order);
    const Tensor x = permute(whole.to(DType::float32), order);
    for (int dim = 0; dim < 3; ++dim) {
      EXPECT_TRUE(matches(flip(x, dim), flip(integers, dim).to(DType::float32)));
      EXPECT_TRUE(matches(norm(x, dim), sqrt(sum(square(x), dim))));
      const Tensor near_one = 1 + (x - 4.5) / 100;
      EXPECT_TRUE(matches(prod(near_one, dim), exp(sum(log(near_one), dim))));
    }
    for (const int diagonal : {-300, -3, 0, 20}) {
      EXPECT_TRUE(matches(tril(x, diagonal), tril(integers, diagonal).to(DType::float32)));
      EXPECT_TRUE(matches(triu(x, diagonal), triu(integers, diagonal).to(DType::float32)));
    }
    EXPECT_TRUE(matches(pad(x, {3, 1, 4, 2}, PadMode::reflect),
                        pad(integers, {3, 1, 4, 2}, PadMode::reflect).to(DType::float32)));
  }
}

TEST(Interpolate, GivesTwoAxesAtOnceWhatItGivesOneAtATime) {
  const Tensor x = track(permute(noise({2, 9, 11, 21}), {0, 3, 1, 2}));
  for (const Interpolation mode : {Interpolation::bilinear, Interpolation::bicubic}) {
    const auto to_size = [mode](const Tensor& in, const Dims& size) {
      return interpolate(in, {.size = size, .mode = mode});
    };
    const Tensor by_axis = to_size(to_size(contiguous(x), {18, 11}), {18, 7}),
                 both = to_size(x, {18, 7});
    EXPECT_TRUE(matches(both, by_axis));
    EXPECT_TRUE(matches(backward(sum(square(both)))[x], backward(sum(square(by_axis)))[x]));
  }
}

TEST(LikePyTorch, NormsAndDistances) {
  expect_recorded("norm_2", [](Inputs x) { return norm(x[0], 1); });
  expect_recorded("norm_1", [](Inputs x) { return norm(x[0], 1, {.p = 1}); });
  expect_recorded("norm_3", [](Inputs x) { return norm(x[0], 1, {.p = 3}); });
  expect_recorded("norm_half", [](Inputs x) { return norm(x[0], 1, {.p = 0.5}); });
  expect_recorded("norm_inf", [](Inputs x) { return norm(x[0], 1, {.p = HUGE_VAL}); });
  expect_recorded("norm_of_zeros", [](Inputs x) { return norm(x[0], 0); });
  expect_recorded("normalize", [](Inputs x) { return normalize(x[0]); });
  expect_recorded("cosine_similarity", [](Inputs x) { return cosine_similarity(x[0], x[1]); });
  expect_recorded("cdist", [](Inputs x) { return cdist(x[0], x[1]); });
  expect_recorded("cdist_by_product", [](Inputs x) { return cdist(x[0], x[1]); });
  expect_recorded("cdist_1", [](Inputs x) { return cdist(x[0], x[1], 1); });
}

TEST(LikePyTorch, ElementByElement) {
  expect_recorded("masked_fill", [](Inputs x) { return masked_fill(x[0], x[1], 2.5); });
  expect_recorded("remainder", [](Inputs x) { return remainder(x[0] * 5, x[1]); });
  expect_recorded("remainder_far", [](Inputs x) { return remainder(x[0], x[1]); });
  expect_recorded("remainder_integers", [](Inputs x) { return remainder(x[0], x[1]); });
  expect_recorded("atan2", [](Inputs x) { return atan2(x[0], x[1]); });
  expect_recorded("atan2_on_axes", [](Inputs x) { return atan2(x[0], x[1]); });
}

TEST(LikePyTorch, Overwriting) {
  expect_recorded("slice_scatter", [](Inputs x) { return slice_scatter(x[0], x[1], 1, 1, 6, 2); });
  expect_recorded("select_scatter", [](Inputs x) { return select_scatter(x[0], x[1], 1, -2); });
  expect_recorded("index_copy", [](Inputs x) { return index_copy(x[0], 1, x[1], x[2]); });
  expect_recorded("index_add", [](Inputs x) { return index_add(x[0], 0, x[1], x[2]); });
}

TEST(LikePyTorch, Einsum) {
  expect_recorded("einsum_batched", [](Inputs x) { return einsum("bij,bkj->bik", x[0], x[1]); });
  expect_recorded("einsum_implied", [](Inputs x) { return einsum("ba,cb", x); });
  expect_recorded("einsum_diagonal", [](Inputs x) { return einsum("iji->j", x[0]); });
  expect_recorded("einsum_chain", [](Inputs x) { return einsum("ab, bc, cd, e -> dae", x); });
  expect_recorded("einsum_broadcast", [](Inputs x) { return einsum("...ij,...j->i...", x); });
}

TEST(LikePyTorch, Losses) {
  const Tensor weight = floats({0.5, 1, 2});
  for (const char* name : {"cross_entropy_pixels_weighed", "cross_entropy_probabilities"}) {
    expect_recorded(name, [&](Inputs x) {
      return cross_entropy(x[0], x[1], {.weight = weight, .label_smoothing = 0.1});
    });
  }
  expect_recorded("nll_loss", [&](Inputs x) { return nll_loss(x[0], x[1], {.weight = weight}); });
  expect_recorded("cross_entropy_pixels", [](Inputs x) {
    return cross_entropy(x[0], x[1], {.reduction = Reduction::none});
  });
  expect_recorded("kl_div",
                  [](Inputs x) { return kl_div(x[0], x[1], {.reduction = Reduction::batchmean}); });
  expect_recorded("kl_div_of_zeros",
                  [](Inputs x) { return kl_div(x[0], x[1], {.reduction = Reduction::none}); });
  expect_recorded("kl_div_of_logs", [](Inputs x) {
    return kl_div(x[0], x[1], {.reduction = Reduction::sum, .log_target = true});
  });
  expect_recorded("huber_loss", [](Inputs x) { return huber_loss(x[0], x[1], {.delta = 0.7}); });
  expect_recorded("cosine_embedding_loss", [](Inputs x) {
    return cosine_embedding_loss(x[0], x[1], x[2], {.margin = -0.2});
  });
}

TEST(ComposedOps, TakeTensorsWithoutElements) {
  const Tensor x = track(filled({0, 3}, 1));
  for (const Tensor& y :
       {flip(x, {0, 1}), roll(x, 1, 0), repeat(x, {2, 1}), tril(x), normalize(x),
        einsum("ij,kj->ik", x, filled({3, 3}, 1)), pad(x, {0, 0}, PadMode::reflect)}) {
    EXPECT_EQ(y.shape(), x.shape());
    EXPECT_EQ(backward(sum(y))[x].shape(), x.shape());
  }
  EXPECT_TRUE(holds(prod(x, 0), {1, 1, 1}));
  EXPECT_TRUE(holds(logsumexp(x, 0), {-kInf, -kInf, -kInf}));
  EXPECT_EQ(nonzero(x).shape(), Shape(0, 2));
  EXPECT_EQ(unique_all(x).counts.shape(), Shape(0));
}

TEST(ComposedOps, NameWhatDoesNotFit) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(throws([&] { einsum("ij,jk", x, x); }, {"einsum", "j stands for both 3 and 2"}));
  EXPECT_TRUE(throws([&] { einsum("ijk", x); }, {"einsum", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { einsum("ij->k", x); }, {"einsum", "result"}));
  EXPECT_TRUE(throws([&] { einsum("ij,ij", x); }, {"einsum", "1 operands"}));
  EXPECT_TRUE(throws([&] { einsum("ii", x); }, {"einsum", "i stands for both"}));
  EXPECT_TRUE(throws([&] { flip(x, {1, -1}); }, {"flip", "twice"}));
  EXPECT_TRUE(throws([&] { repeat(x, 2); }, {"repeat", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { pad(x, {3, 0}, PadMode::reflect); }, {"pad", "too short"}));
  EXPECT_TRUE(throws([&] { interpolate(x, {.size = 4}); }, {"interpolate", "[2, 3]"}));
  EXPECT_TRUE(throws([&] { masked_fill(x[0], x > 1, 0); }, {"masked_fill", "[2, 3]", "[3]"}));
  EXPECT_TRUE(throws([&] { remainder(int64s({1}), 0); }, {"remainder", "by 0"}));
  EXPECT_TRUE(throws([&] { index_copy(x, 0, int64s({2}), slice(x, 0, 1)).to_vector(); },
                     {"index_copy", "2"}));
}

TEST(IndexCopy, WritesTheLastOfARepeatedIndexAndGivesThatOneTheGradient) {
  const Tensor source = track(floats({1, 2, 3}));
  const Tensor y = index_copy(filled({3}, 9), 0, int64s({1, 2, 1}), source);
  EXPECT_TRUE(holds(y, {9, 3, 2}));
  EXPECT_TRUE(holds(backward(sum(y)) [source], { 0, 1, 1 }));
  EXPECT_TRUE(holds(index_copy(int64s({7, 8}), 0, int64s({0}), int64s({-1})), {-1, 8}));
}

TEST(ShapesByValue, AreThoseOfTheElementsFound) {
  const Tensor x = track(floats({0, 5, 2, 5, 0, -1}, {2, 3}));
  EXPECT_TRUE(holds(nonzero(x), {0, 1, 0, 2, 1, 0, 1, 2}));
  EXPECT_TRUE(holds(masked_select(x, x[0] > 0), {5, 2, 0, -1}));
  EXPECT_TRUE(holds(backward(sum(masked_select(x, x > 2))) [x], { 0, 1, 0, 1, 0, 0 }));
  EXPECT_TRUE(holds(unique(x), {-1, 0, 2, 5}));
  const auto [values, inverse, counts] = unique_all(x);
  EXPECT_TRUE(holds(inverse, {1, 3, 2, 3, 1, 0}));
  EXPECT_TRUE(holds(counts, {1, 2, 1, 2}));

  const Tensor mask = (rand({37, 5, 61}) < 0.3).to(test_device());
  const Tensor places = transpose(nonzero(mask));
  const Tensor numbers = reshape(arange(mask.numel(), {.device = test_device()}), mask.shape());
  EXPECT_EQ(places.size(1), sum(mask).item<std::int64_t>());
  EXPECT_TRUE(
      same_bits((places[0] * 5 + places[1]) * 61 + places[2], masked_select(numbers, mask)));
  EXPECT_TRUE(all(index_select(flatten(mask), 0, masked_select(numbers, mask))).item<bool>());
}

TEST(ShapesByValue, AreRefusedInACompiledStep) {
  const Tensor x = counting({3});
  EXPECT_TRUE(throws([&] { compile([&] { return nonzero(x); })(); }, {"nonzero", "compiled step"}));
  EXPECT_TRUE(throws([&] { compile([&] { return unique(x); })(); }, {"unique", "compiled step"}));
  EXPECT_TRUE(throws([&] { compile([&] { return masked_select(x, x > 0); })(); },
                     {"masked_select", "where"}));
}

TEST(Multinomial, DrawsInProportionToTheWeights) {
  constexpr int kDraws = 2000;
  const Tensor weights = floats({0, 1, 0, 6, 3, 0});
  const Tensor rows = expand(weights, {kDraws, 6});
  for (const Tensor& drawn : {multinomial(weights, kDraws, {.replacement = true}),
                              multinomial(rows, 1), slice(multinomial(rows, 3), 1, 0, 1)}) {
    const Tensor shares = mean(one_hot(flatten(drawn), 6), 0);
    EXPECT_TRUE(is_close(shares, weights / 10, {0.2, 0}));
  }
  EXPECT_TRUE(holds(sort(multinomial(weights, 3)).values, {1, 3, 4}));
}

TEST(Multinomial, RefusesWeightsThatAreNoDistribution) {
  for (const Tensor& weights :
       {floats({1, -1}), floats({0, 0}), floats({1, kNan}), floats({kInf, 1})}) {
    EXPECT_TRUE(throws([&] { multinomial(weights, 1); }, {"multinomial", "softmax"}));
    EXPECT_TRUE(
        holds(compile([&] { return multinomial(weights, 2, {.replacement = true}); })(), {-1, -1}));
  }
  EXPECT_TRUE(throws([&] { multinomial(floats({1, 0}), 2); }, {"fewer than 2"}));
}

}  // namespace
}  // namespace reprise::test
