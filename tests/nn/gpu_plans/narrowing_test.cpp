// Under Precision::bf16 a GPU's plan stores activations in 16 bits, which changes no bit.
#include "replays.h"

namespace reprise::test {
namespace {

class Narrowing : public testing::Test {
 protected:
  void SetUp() override {
    if (!machine(test_device()).has_bf16) GTEST_SKIP() << "This GPU has no bfloat16.";
    set_deterministic(true);
    set_precision(Precision::bf16);
  }

  /// Checks the step against float32's, and returns its share of those bytes.
  static double share_of_bytes(const Step& step, double tolerance) {
    const Replay narrow = checked_replay(step);
    const PrecisionScope exact(Precision::fp32);
    const Replay wide = checked_replay(step);
    for (std::size_t i = 0; i < wide.results.size(); ++i) {
      const Tensor& expected = wide.results[i];
      EXPECT_EQ(narrow.results[i].dtype(), DType::float32);
      EXPECT_LT(sqrt(sum(square(narrow.results[i] - expected)) / sum(square(expected))).item(),
                tolerance)
          << "result " << i << ", of shape " << expected.shape();
    }
    return narrow.bytes / wide.bytes;
  }

  ForceCandidates vendors{"cublaslt,conv_gemm,cudnn_conv,conv_masked"};
  /// The least that a product narrows.
  Tensor x = noise({256, 64}), w = noise({192, 64}) / 8, bias = noise({192});
};

TEST_F(Narrowing, ATransformerLayerMovesFewerBytes) {
  const auto layer =
      on_gpu(nn::TransformerEncoderLayer(128, 4,
                                         {.dim_feedforward = 256,
                                          .activation = nn::TransformerActivation::gelu,
                                          .batch_first = true,
                                          .norm_first = true}));
  const Tensor tokens = track(noise({16, 13, 128})), dy = noise(tokens.shape());
  EXPECT_LT(share_of_bytes([&] { return with_gradients(mean(square(layer(tokens) - dy))); }, 0.02),
            0.72);
}

TEST_F(Narrowing, AttentionTakesEachOperandInEitherType) {
  const Tensor leaf = track(x), other = track(noise({2, 128, 192}));
  for (const std::int64_t heads : {1, 4, 32}) {  // Several slices, part of one, and no whole fours.
    SCOPED_TRACE(heads);
    const auto step = [&] {
      const Tensor projected = reshape(linear(leaf, w), other.shape());
      const auto brief = [](const Tensor& all) { return slice(flatten(all, 0, 1), 0, 0, 21); };
      const Tensor y = attention(brief(other), brief(projected), brief(other * 2), heads);
      return with_gradients(
          sum(square(attention(brief(projected), y * 1, brief(projected), heads))));
    };
    share_of_bytes(step, 0.03);
  }
}

TEST_F(Narrowing, AResidualBlockMovesFewerBytes) {
  const auto first = on_gpu(nn::Conv2d(16, 16, 3, {.padding = 1, .bias = false}));
  const auto second = on_gpu(nn::Conv2d(16, 16, 1, {.bias = false}));
  const auto norm = on_gpu(nn::BatchNorm2d(16, {.activation = Activation::relu}));
  const Tensor images = track(permute(noise({8, 16, 16, 16}), {0, 3, 1, 2}));
  const auto step = [&] {
    const Tensor hidden = norm(first(images));
    return with_gradients(mean(square(max_pool2d(norm(second(hidden), {.residual = hidden}), 2))));
  };
  // Rounding decides some maxima and signs otherwise.
  EXPECT_LT(share_of_bytes(step, 0.15), 0.7);
}

TEST_F(Narrowing, EveryConvolutionServesWithItsBiasOnOddChannels) {
  for (const auto& [name, size] :
       {std::pair{"cudnn_conv", 3}, {"conv_gemm", 1}, {"conv_tiled", 1}}) {
    SCOPED_TRACE(name);
    const ForceCandidates force(std::string(name) + ",cublaslt");
    const auto conv = on_gpu(nn::Conv2d(14, 50, size, {.padding = size / 2}));
    const Tensor images = track(noise({4, 14, 16, 16}));
    share_of_bytes([&] { return with_gradients(mean(square(conv(images)))); }, 0.01);
  }
}

TEST_F(Narrowing, APrunedFilterIsFilledInAsBfloat16) {
  auto conv = on_gpu(nn::Conv2d(16, 16, 3, {.padding = 1}));
  const Tensor images = track(noise({8, 16, 16, 16}));
  nn::prune(conv, 0.3);
  nn::to_sparse(conv, {.always = true});
  const auto step = [&] { return with_gradients(mean(square(conv(images)))); };
  share_of_bytes(step, 0.01);
}

TEST_F(Narrowing, TheTunersChoiceAndOurOwnProductsServeToo) {
  const Tensor leaf = track(x), weight = track(w), shift = track(bias);
  const auto step = [&] {
    return with_gradients(mean(square(linear(leaf, weight, shift, Activation::relu))));
  };
  for (const char* names : {"", "gemm_bf16"}) {
    const ForceCandidates force(names);
    share_of_bytes(step, 0.01);
  }
}

TEST_F(Narrowing, WhatAnotherOpReadsExactlyStaysExact) {
  const Replay replay = checked_replay([&] {
    const Tensor fine = x * 1.001;
    return Tensors{sum(linear(fine, w)), fine - x, cumsum(linear(x, w), 1), linear(x, w)};
  });
  EXPECT_TRUE(same_bits(replay.results[1], x * 1.001 - x));
}

TEST_F(Narrowing, ALargeMeanIsNotRoundedBeforeANorm) {
  const auto norm = on_gpu(nn::BatchNorm2d(4));
  const Tensor images = noise({3, 4, 5, 6});
  share_of_bytes([&] { return Tensors{norm(images + 3000) * 1, layer_norm(x + 3000, {}, {})}; },
                 0.01);
}

TEST_F(Narrowing, ACopyIsMadeAgainAfterItsSourceIsWritten) {
  const Tensor state = clone(w);
  checked_replay([&] {
    assign(state, w);
    const Tensor before = linear(x, state);
    assign(state[5], 2);
    const Tensor hidden = x * 3, first = linear(hidden, state);
    assign(hidden[7], hidden[8] + 0.001);
    return Tensors{before, first, linear(hidden, state)};
  });
}

TEST_F(Narrowing, ACastIsKeptIfEitherSideIsWrittenLater) {
  checked_replay([&] {
    const Tensor source = x * 3, cast = source.to(DType::bfloat16);
    assign(source, x * 5);
    const Tensor other = x * 7, written = other.to(DType::bfloat16);
    assign(written[0], 1);
    return Tensors{linear(cast, w), linear(source, w), linear(written, w), linear(other, w)};
  });
}

TEST_F(Narrowing, PartsOfATensorMayLieAtAnyOffset) {
  const Tensor longer = noise({x.numel() + 3});
  const auto from = [&](const Tensor& all, std::int64_t first) {
    return reshape(slice(all, 0, first, first + x.numel()), x.shape());
  };
  checked_replay([&] {
    const Tensor own = longer * 2;
    return Tensors{linear(from(own, 3), w, bias), linear(from(own, 0), w),
                   linear(from(longer, 1), w)};
  });
}

TEST_F(Narrowing, AStepMayChangeItsPrecisionBetweenCalls) {
  Precision chosen = Precision::bf16;
  const Step step = [&] {
    const Tensor hidden = x * 3;
    const PrecisionScope scope(chosen);
    return Tensors{linear(hidden, w, bias) * 2};
  };
  auto compiled = compile(step);
  for (int call = 0; call < 8; ++call) {
    chosen = call % 2 == 0 ? Precision::bf16 : Precision::fp32;
    EXPECT_TRUE(same_bits(compiled()[0], step()[0])) << call;
  }
  EXPECT_GT(compiled.stats().replays, 0);
}

TEST_F(Narrowing, AWeightsGradientIsNotRounded) {
  const Tensor weight = track(w), shift = track(bias);
  const Gradients gradients =
      backward(linear(filled({257, 64}, 1), weight, shift), {.gradient = filled({257, 192}, 1)});
  EXPECT_TRUE(same_bits(gradients[weight], filled(w.shape(), 257)));
  EXPECT_TRUE(same_bits(gradients[shift], filled(bias.shape(), 257)));
}

}  // namespace
}  // namespace reprise::test
