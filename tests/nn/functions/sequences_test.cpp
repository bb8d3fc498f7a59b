// GRUs, cells, decoders and the key-value cache.
#include "nn/functions/recorded.h"

namespace reprise::test {
namespace {

TEST(LikePyTorch, Gru) {
  expect_layer("gru", nn::Gru(3, 19, {.num_layers = 2, .bidirectional = true}),
               [](const nn::Gru& gru, Inputs x) {
                 const auto [output, state] = gru(x[0], {.initial = x[1], .lengths = x[2]});
                 return cat({flatten(output), flatten(state)});
               });
  expect_layer("gru_of_many_rows", nn::Gru(4, 5, {.bias = false, .batch_first = true}),
               [](const nn::Gru& gru, Inputs x) { return gru(x[0]).output; });
}

TEST(Gru, TakesConstantInputsAndBfloat16) {
  nn::Gru gru(5, 20);
  nn::move_to(gru, test_device());
  const Tensor x = noise({4, 3, 2}), constant = noise({3, 3});
  const Tensor expected = gru(cat({x, expand(constant, {4, 3, 3})}, 2)).output;
  EXPECT_TRUE(matches(gru(x, {.constant = constant}).output, expected));
  const Tensor gradient = backward(sum(expected))[gru.weights().weight_hh];
  const PrecisionScope rough(Precision::bf16);
  const Tensor rounded = gru(x, {.constant = constant}).output;
  EXPECT_TRUE(is_close(rounded, expected, {0, 0.02}));
  EXPECT_TRUE(is_close(backward(sum(rounded)) [gru.weights().weight_hh], gradient, { 0.03, 0.03 }));
}

TEST(LikePyTorch, Cells) {
  expect_layer("gru_cell", nn::GruCell(3, 4),
               [](const nn::GruCell& cell, Inputs x) { return cell(x[0], x[1]); });
  expect_layer("lstm_cell", nn::LstmCell(3, 4), [](const nn::LstmCell& cell, Inputs x) {
    const auto [h, c] = cell(x[0], {x[1], x[2]});
    return cat({h, c});
  });
}

TEST(LikePyTorch, GroupedAttentionAndRotaryPositions) {
  expect_recorded("grouped_attention",
                  [](Inputs x) { return attention(x[0], x[1], x[2], 6, {.kv_heads = 2}); });
  expect_recorded("grouped_attention_causal", [](Inputs x) {
    return attention(x[0], x[1], x[2], 6, {.mask = {.is_causal = true}, .kv_heads = 2});
  });
  expect_recorded("rotary", [](Inputs x) {
    return rotary_embedding(x[0], 2, {.positions = x[1], .base = 100});
  });
  expect_recorded("rotary_interleaved", [](Inputs x) {
    return rotary_embedding(x[0], 2, {.positions = x[1], .base = 100, .interleaved = true});
  });
}

nn::TransformerOptions small_options(bool norm_first) {
  return {.dim_feedforward = 12, .dropout = 0, .batch_first = true, .norm_first = norm_first};
}

TEST(LikePyTorch, TransformerDecoder) {
  for (const bool first : {false, true}) {
    expect_layer(first ? "decoder_pre_norm" : "decoder",
                 nn::TransformerDecoder(8, 2, 2, small_options(first)),
                 [](const nn::TransformerDecoder& decoder, Inputs x) {
                   return decoder(
                       x[0], x[1],
                       {.target = {.is_causal = true}, .memory = {.key_padding_mask = x[2]}});
                 });
  }
}

TEST(KeyValueCache, GivesCausalAttentionHoweverTheTokensArrive) {
  const Tensor q = noise({2, 9, 16}), k = noise({2, 9, 8}), v = noise({2, 9, 8});
  const Tensor padding = arange(12, {.device = test_device()}) == int64s({1, 7}, {2, 1});
  const Tensor expected = attention(
      q, k, v, 4,
      {.mask = {.key_padding_mask = slice(padding, 1, 0, 9), .is_causal = true}, .kv_heads = 2});
  KeyValueCache cache(2, 12, 8, test_device());
  cache.attend(filled({2, 12, 8}, kNan), filled({2, 12, 8}, kNan), filled({2, 12, 8}, kNan), 2);
  for (const std::vector<std::int64_t>& counts :
       {std::vector<std::int64_t>{3, 1, 4, 1}, {1, 8}, {9}}) {
    cache.truncate();
    for (const std::int64_t count : counts) {
      const auto part = [&, first = cache.length()](const Tensor& x) {
        return slice(x, 1, first, first + count);
      };
      EXPECT_TRUE(matches(cache.attend(part(q), part(k), part(v), 4,
                                       {.mask = {.key_padding_mask = padding}, .kv_heads = 2}),
                          part(expected)));
    }
  }
  EXPECT_TRUE(
      throws([&] { cache.attend(q, k, v, 4, {.kv_heads = 2}); }, {"holds 9", "at most 12"}));
  EXPECT_TRUE(throws([&] { cache.attend(q, track(k), v, 4); }, {"KeyValueCache", "NoGrad"}));
}

TEST(KeyValueCache, LetsOnePlanDecodeEveryPosition) {
  const NoGrad no_grad;
  nn::TransformerEncoder encoder(8, 2, 2, small_options(true));
  nn::TransformerDecoder decoder(8, 2, 2, small_options(false));
  nn::move_to(encoder, test_device());
  nn::move_to(decoder, test_device());
  const Tensor x = noise({2, 10, 8}), memory = noise({2, 3, 8});
  const Tensor expected =
      decoder(encoder(x, {.is_causal = true}), memory, {.target = {.is_causal = true}});
  std::vector<KeyValueCache> caches[2];
  for (int i = 0; i < 4; ++i) caches[i % 2].emplace_back(2, 10, 8, test_device());
  auto step = compile(
      [&](const Tensor& token) { return decoder(encoder(token, caches[0]), memory, caches[1]); });
  for (int i = 0; i < 10; ++i) {
    EXPECT_TRUE(matches(step(clone(slice(x, 1, i, i + 1))), slice(expected, 1, i, i + 1))) << i;
  }
  EXPECT_EQ(step.stats().replays, 8) << step.stats().why_eager;
}

}  // namespace
}  // namespace reprise::test
