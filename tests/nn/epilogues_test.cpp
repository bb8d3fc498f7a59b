// On the CPU a plan folds launches into the kernels that feed them. It must change no bit.
#include <functional>

#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Results = std::vector<Tensor>;

/// The sign of a NaN follows the order of operands, which a compiler may swap.
Tensor nan_as_zero(const Tensor& x) { return where(isnan(x), 0, x); }

/// Checks replays against the step itself, on every instruction set. Returns the launches of a
/// plan.
std::int64_t launches_of(const Shape& shape, const std::function<Results(const Tensor&)>& step) {
  std::int64_t launches = 0;
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    auto compiled = compile(step);
    for (int call = 0; call < 4; ++call) {
      const Tensor x = randn(shape);
      if (call == 3) assign(flatten(x)[5], kNan);
      const Results expected = step(x);
      const Results actual = compiled(x);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(same_bits(nan_as_zero(actual.at(i)), nan_as_zero(expected[i])))
            << to_string(set) << ", call " << call << ", result " << i;
        EXPECT_TRUE(all(isnan(actual[i]) == isnan(expected[i])).item<bool>());
      }
    }
    EXPECT_EQ(compiled.stats().replays, 2);
    launches = compiled.stats().launches;
  }
  return launches;
}

nn::BatchNorm2d used_norm(std::int64_t channels) {
  nn::BatchNorm2d norm(channels);
  for (const Tensor& x : {norm.weight.value(), norm.bias.value(), norm.running_mean.value(),
                          norm.running_var.value()}) {
    assign(x, rand(channels) + 0.5);
  }
  return norm;
}

TEST(Epilogue, EveryMethodOfConvolutionTakesItsNormResidualAndClamp) {
  const NoGrad no_grad;
  const EvalMode evaluation;
  const nn::BatchNorm2d norm = used_norm(24);
  for (const auto& [kernel, groups] : {std::pair{1, 1}, {3, 1}, {3, 2}, {5, 24}}) {
    const nn::Conv2d conv(24, 24, kernel, {.padding = kernel / 2, .groups = groups});
    const Shape shape{1, 24, 91, 85};
    EXPECT_EQ(launches_of(shape,
                          [&](const Tensor& x) { return Results{clamp(x + norm(conv(x)), 0, 2)}; }),
              1);
    EXPECT_EQ(launches_of(shape, [&](const Tensor& x) { return Results{norm(relu(conv(x)))}; }), 1);
    EXPECT_EQ(launches_of(shape, [&](const Tensor& x) { return Results{relu(norm(conv(x))) + x}; }),
              2);
  }
}

TEST(Epilogue, AResultThatIsReadElsewhereOrBroadcastIsNotFolded) {
  const NoGrad no_grad;
  const nn::Linear layer(9, 9);
  EXPECT_EQ(launches_of({9, 9}, [&](const Tensor& x) { return Results{relu(layer(x))}; }), 1);
  EXPECT_EQ(launches_of({9, 9},
                        [&](const Tensor& x) {
                          const Tensor z = layer(x);
                          return Results{relu(z), z};
                        }),
            2);
  EXPECT_EQ(launches_of({9, 9}, [&](const Tensor& x) { return Results{relu(layer(x)[3])}; }), 2);
  const nn::Conv2d conv(4, 4, 1);
  for (const auto& other : std::initializer_list<Tensor (*)(const Tensor&)>{
           [](const Tensor& x) { return transpose(x); },
           [](const Tensor& x) { return slice(x, 3, 0, 1); }}) {
    EXPECT_EQ(
        launches_of({1, 4, 6, 6}, [&](const Tensor& x) { return Results{conv(x) + other(x)}; }), 2);
  }
}

TEST(Epilogue, ABatchNormTrainsWithItsResidualAndReluInBothPasses) {
  const nn::BatchNorm2d norm = used_norm(5);
  const Tensor dy = randn({3, 5, 7, 9});
  for (const bool has_residual : {false, true}) {
    const auto step = [&](const Tensor& input) {
      const Tensor x = track(input);
      const Tensor shortcut = track(dy);
      const Tensor y = relu(has_residual ? norm(x) + shortcut : norm(x));
      const Gradients gradients = backward(y, {.gradient = dy});
      Results results = gradients.values();
      results.push_back(y.detach());
      return results;
    };
    EXPECT_EQ(launches_of(dy.shape(), step), 2);
  }
}

/// The table after some steps, and the bytes of the plan's temporaries.
template <class Optimizer, class Options>
std::pair<Tensor, std::size_t> trained_table(const Options& options, bool compiles) {
  manual_seed(3);
  struct {
    nn::Linear head{7, 1};
    nn::Embedding table{3000, 7, {.padding_idx = 4}};
    REPRISE_FIELDS(head, table)
  } model;
  Optimizer optimizer(model, options);
  auto step = compile(
      [&](const Tensor& ids) {
        optimizer.update(backward(sum(square(model.head(model.table(ids))))));
      },
      {.enabled = compiles});
  for (int call = 0; call < 6; ++call) step(cat({randint(20, 0, 3000), randint(20, 0, 8)}));
  return {model.table.weight.value(), step.stats().arena_bytes};
}

template <class Optimizer, class Options>
void expect_no_dense_gradient(const Options& options) {
  const auto [table, arena_bytes] = trained_table<Optimizer>(options, true);
  EXPECT_TRUE(same_bits(table, trained_table<Optimizer>(options, false).first));
  EXPECT_LT(arena_bytes, table.numel() * sizeof(float) / 4);
}

TEST(Epilogue, AnEmbeddingIsUpdatedWithoutItsDenseGradient) {
  expect_no_dense_gradient<nn::Sgd>(nn::SgdOptions{});
  expect_no_dense_gradient<nn::Sgd>(nn::SgdOptions{.weight_decay = 0.1});
  expect_no_dense_gradient<nn::Sgd>(nn::SgdOptions{.momentum = 0.9});
  expect_no_dense_gradient<nn::Adam>(nn::AdamOptions{});
  expect_no_dense_gradient<nn::AdamW>(nn::AdamWOptions{});
}

}  // namespace
}  // namespace reprise::test
