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
            1);  // A chain, which keeps both.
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

TEST(Epilogue, AProductTakesTheChainThatFollowsIt) {
  const NoGrad no_grad;
  for (const auto& [rows, width] : {std::pair{1, 70}, {37, 130}, {700, 600}}) {
    const nn::Linear layer(width, width);
    const Tensor scale = randn(width);
    for (const int threads : {1, 3}) {
      set_num_threads(threads);
      const auto block = [&](const Tensor& x) {
        manual_seed(1);
        return Results{dropout(gelu(layer(x)) * scale, 0.3) + x};
      };
      EXPECT_EQ(launches_of({rows, width}, block), 1);
    }
  }
}

TEST(Epilogue, AChainDoesNotOverwriteWhatItsProductStillReads) {
  const Tensor weight = randn({300, 300});
  launches_of({300, 300}, [&](const Tensor& input) {
    const Tensor x = input * 2;
    assign(x, tanh(matmul(x, weight)));
    return Results{x};
  });
}

}  // namespace
}  // namespace reprise::test
