// Random steps under Precision::bf16, on tensors that are large enough to be narrowed.
#include <random>

#include "replays.h"

namespace reprise::test {
namespace {

constexpr std::int64_t kSide = 152;

/// Applies random ops to earlier results, all square. The same seed gives the same step.
Tensors random_step(unsigned seed, const Tensors& leaves, const Tensor& vector) {
  std::mt19937 random(seed);
  Tensors made = leaves;
  const auto any = [&] {
    return made[made.size() - 1 - random() % (random() % 2 == 0 ? 2 : made.size())];
  };
  const auto images = [](const Tensor& x) {
    return permute(reshape(x, {1, 38, 38, 16}), {0, 3, 1, 2});
  };
  const auto square_of = [](const Tensor& x) {
    return reshape(permute(x, {0, 2, 3, 1}), {kSide, kSide});
  };
  for (int i = 0; i < 9; ++i) {
    const Tensor a = any(), b = any();
    const std::function<Tensor()> ops[] = {
        [&] { return linear(a, b, vector); },
        [&] { return linear(a, leaves[1], vector, Activation::relu); },
        [&] { return matmul(transpose(a), b) / kSide; },
        [&] { return matmul(a, leaves[1]); },
        [&] { return gelu(a); },
        [&] { return relu(a); },
        [&] { return a + b; },
        [&] { return dropout(a, 0.2) + b; },
        [&] { return a * tanh(b); },
        [&] { return layer_norm(a, vector, vector); },
        [&] { return layer_norm(dropout(a, 0.2) + b, {}, {}); },
        [&] { return a.to(DType::bfloat16).to(DType::float32); },
        [&] { return contiguous(transpose(a)); },
        [&] { return cat({slice(a, 0, 40), slice(b, 0, 0, 40)}); },
        [&] { return a - mean(b, 0); },
        [&] { return softmax(a, 1); },
        [&] {
          return square_of(
              batch_norm(images(a), {.residual = images(b), .activation = Activation::relu}));
        },
        [&] { return square_of(max_pool2d(images(a), 3, {.stride = 1, .padding = 1})); }};
    made.push_back(ops[random() % std::size(ops)]());
  }
  const Tensor kept = any();
  Tensors results = with_gradients(mean(square(made.back())) + mean(any()));
  results.push_back(kept.detach());
  return results;
}

TEST(RandomSteps, InBfloat16ReplayWithTheEagerBits) {
  if (!machine(test_device()).has_bf16) GTEST_SKIP() << "This GPU has no bfloat16.";
  set_deterministic(true);
  set_precision(Precision::bf16);
  const ForceCandidates force("cublaslt");
  const Tensors leaves{track(noise({kSide, kSide})), track(noise({kSide, kSide}) / 12)};
  const Tensor vector = track(noise({kSide}));
  for (unsigned seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    checked_replay([&] { return random_step(seed, leaves, vector); });
  }
}

}  // namespace
}  // namespace reprise::test
