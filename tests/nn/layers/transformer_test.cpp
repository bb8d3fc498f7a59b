// Attention and the layers around it: against PyTorch, and packed against padded.
#include <functional>

#include "reprise/nn/nn.h"
#include "support/pytorch_fixture.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using nn::TransformerActivation;
using Function = std::function<Tensor(const Tensor&)>;

constexpr Tolerance kRounding{1e-4, 1e-5};

/// Compares the results and gradients of two functions, which draw the same random numbers.
void expect_alike(const Tensor& input, const Function& actual, const Function& expected,
                  const Tolerance& tolerance = kRounding) {
  const auto evaluate = [x = track(input)](const Function& function) {
    manual_seed(3);
    const Tensor y = function(x);
    manual_seed(4);
    std::vector<Tensor> results = backward(y, {.gradient = noise(y.shape())}).values();
    results.push_back(y);
    return results;
  };
  const std::vector<Tensor> a = evaluate(actual), b = evaluate(expected);
  ASSERT_EQ(a.size(), b.size());
  for (std::size_t i = 0; i < a.size(); ++i) EXPECT_TRUE(is_close(a[i], b[i], tolerance)) << i;
}

/// Sequences of 3, 1 and 4 tokens, as rows of a packed batch and as places of a padded one.
struct Ragged {
  Tensor offsets = int64s({0, 3, 4, 8});
  Tensor row_at = int64s({0, 1, 2, 0, 3, 0, 0, 0, 4, 5, 6, 7});
  Tensor place_of = int64s({0, 1, 2, 4, 8, 9, 10, 11});
  Tensor padding = int64s({0, 0, 0, 1, 0, 1, 1, 1, 0, 0, 0, 0}, {3, 4}) == 1;

  Tensor pad(const Tensor& rows) const {
    return reshape(index_select(rows, 0, row_at), {3, 4, -1});
  }
  Tensor pack(const Tensor& padded) const {
    return index_select(flatten(padded, 0, 1), 0, place_of);
  }
};

TEST(Attention, GivesZeroAndNoNanToAQueryThatSeesNoKey) {
  const Tensor q = track(filled({2, 1}, 0)), k = track(filled({2, 1}, 0));
  const Tensor v = track(floats({1, 3}, {2, 1}));
  const Tensor hidden = int64s({0, 0, 1, 1}, {2, 2}) == 1;
  const auto step = [&] {
    const Tensor y = attention(q, k, v, 1, {.mask = {.attn_mask = hidden}});
    const Gradients gradients = backward(sum(y));
    return std::tuple(y, gradients[q], gradients[k], gradients[v]);
  };
  for (const auto& [y, dq, dk, dv] : eager_and_replayed(step)) {
    EXPECT_TRUE(holds(y, {2, 0}));
    EXPECT_TRUE(holds(dv, {0.5, 0.5}));
    EXPECT_TRUE(holds(dq, {0, 0}));
    EXPECT_TRUE(holds(dk, {0, 0}));
  }
}

TEST(Attention, TakesMoreSequencesThanAGridHasRows) {
  const Tensor x = filled({is_emulated() ? 70 : 65'536, 1, 1}, 1);
  for (const Tensor& y : eager_and_replayed([&] { return attention(x, x, x, 1); })) {
    EXPECT_TRUE(same_bits(y, x));
  }
}

TEST(Attention, SurvivesHugeScoresAndTheLowestMask) {
  const Tensor k = floats({1, 2}, {2, 1}), v = track(floats({10, 20}, {2, 1}));
  EXPECT_TRUE(holds(attention(floats({1e4, -1e4}, {2, 1}), k, v, 1), {20, 10}));
  const Tensor lowest = filled({1, 2}, std::numeric_limits<float>::lowest());
  const Tensor y = attention(filled({1, 1}, 1), k, v, 1, {.mask = {.attn_mask = lowest}});
  EXPECT_TRUE(holds(y, {15}));
  EXPECT_TRUE(holds(backward(sum(y)) [v], { 0.5, 0.5 }));
}

TEST(Attention, NeverReadsPaddedKeysOrRowsBeyondTheLastOffset) {
  const Tensor clean = noise({3, 4});
  const auto spoiled = [](const Tensor& x) { return pad(x, {0, 0, 0, 2}, kNan); };
  const auto plain = [](const Tensor& x) { return attention(x, x, x, 2); };
  expect_alike(
      clean,
      [&](const Tensor& x) {
        const Tensor rows = spoiled(x);
        return attention(rows, rows, rows, 2, {.mask = {.offsets = int64s({0, 3})}});
      },
      [&](const Tensor& x) { return pad(plain(x), {0, 0, 0, 2}); });
  const Tensor padding = int64s({0, 0, 0, 1, 1}) == 1;
  expect_alike(
      clean,
      [&](const Tensor& x) {
        return attention(x, spoiled(x), spoiled(x), 2, {.mask = {.key_padding_mask = padding}});
      },
      plain);
}

TEST(Attention, DropsWeightsAndDifferentiatesWithTheSameMask) {
  // With the identity for values, the result is the matrix of weights.
  const std::int64_t length = 70;
  const Tensor identity = eye(length, {.device = test_device()});
  const Tensor level = filled({length, length}, 0);
  manual_seed(3);
  const Tensor kept = attention(level, level, identity, 1, {.dropout = 0.25}) > 0;
  EXPECT_NEAR(mean(kept.to(DType::float32)).item(), 0.75, 0.03);
  EXPECT_FALSE(same_bits(kept[0], kept[64]));
  EXPECT_FALSE(same_bits(slice(kept, 1, 0, 6), slice(kept, 1, 64)));
  expect_alike(
      noise({3, length, 4}),
      [](const Tensor& x) { return attention(x[0], x[1], x[2], 1, {.dropout = 0.25}); },
      [&](const Tensor& x) {
        return matmul(where(kept, softmax(matmul(x[0], transpose(x[1])) / 2) / 0.75, 0), x[2]);
      });
}

TEST(Attention, DropsTheSameWeightsPackedAsPaddedAndOnEveryDevice) {
  const Ragged batch;
  const auto packed = [&](const Tensor& x) {
    return attention(x, x, x, 2,
                     {.mask = {.offsets = batch.offsets.to(x.device())}, .dropout = 0.5});
  };
  expect_alike(noise({8, 6}), packed, [&](const Tensor& rows) {
    const Tensor x = batch.pad(rows);
    return batch.pack(
        attention(x, x, x, 2, {.mask = {.key_padding_mask = batch.padding}, .dropout = 0.5}));
  });
  expect_alike(noise({8, 6}), packed,
               [&](const Tensor& x) { return on_device(packed(x.to(Device::cpu()))); });
}

TEST(Attention, NeedsMemoryInProportionToTheLength) {
  const auto bytes_at = [](std::int64_t length) {
    auto step = compile([](const Tensor& input) {
      const Tensor x = track(input);
      return backward(sum(attention(x, x, x, 2, {.dropout = 0.1})))[x];
    });
    const Tensor x = noise({length, 8});
    for (int call = 0; call < 3; ++call) step(x);
    return step.stats().arena_bytes;
  };
  const std::size_t length = is_emulated() ? 128 : 4096;
  const std::size_t bytes = bytes_at(static_cast<std::int64_t>(length));
  EXPECT_GT(bytes, 0U);
  EXPECT_LE(bytes, 4 * bytes_at(static_cast<std::int64_t>(length / 4)));
  EXPECT_LT(bytes, 10 * length * 8 * sizeof(float));
}

TEST(Attention, ReportsABadOffsetAtTheNextRead) {
  const Tensor x = noise({4, 2});
  const auto read_with = [&](const Tensor& offsets) {
    return [=] { attention(x, x, x, 1, {.mask = {.offsets = offsets}}).to_vector(); };
  };
  EXPECT_TRUE(throws(read_with(int64s({0, 2, 9})), {"attention", "index 9", "less than 5"}));
  EXPECT_TRUE(throws(read_with(int64s({0, 3, 2})), {"attention", "index 3", "less than 3"}));
  EXPECT_TRUE(throws(read_with(int64s({1, 2, 4})), {"attention", "index 1", "less than 1"}));
}

TEST(Attention, ExplainsWhatDoesNotFit) {
  const Tensor x = noise({2, 3, 4}), rows = noise({6, 4}), offsets = int64s({0, 6});
  const auto with = [](const Tensor& input, const AttentionMask& mask) {
    return [=] { attention(input, input, input, 2, {.mask = mask}); };
  };
  EXPECT_TRUE(throws([&] { attention(x, x, x, 3); }, {"width of 4", "3 heads"}));
  EXPECT_TRUE(throws([&] { attention(x, x, rows, 2); }, {"[2, 3, 4]", "[6, 4]"}));
  EXPECT_TRUE(throws([&] { attention(x, x, x, 2, {.dropout = 2}); }, {"attention", "is 2"}));
  EXPECT_TRUE(throws(with(noise({1, 1026}), {}), {"513", "at most 512"}));
  EXPECT_TRUE(throws(with(x, {.offsets = offsets}), {"[rows, width]", "[2, 3, 4]"}));
  EXPECT_TRUE(throws(with(rows, {.offsets = offsets, .attn_mask = rows}), {"no attn_mask"}));
  EXPECT_TRUE(throws(with(x, {.attn_mask = rows}), {"[6, 4]", "[2, 2, 3, 3]"}));
  EXPECT_TRUE(throws(with(x, {.key_padding_mask = rows > 0}), {"key_padding_mask", "[2, 3]"}));
  EXPECT_TRUE(throws([] { nn::MultiheadAttention(10, 4); }, {"width of 10", "4 heads"}));
}

TEST(FusedDropout, DrawsTheMaskOfDropout) {
  const Tensor input = noise({2, 1031});
  expect_alike(
      input, [](const Tensor& x) { return dropout_add(x[0], x[1], 0.3); },
      [](const Tensor& x) { return x[1] + dropout(x[0], 0.3); }, {0, 0});
  expect_alike(
      input, [](const Tensor& x) { return gelu_dropout(x, 0.3); },
      [](const Tensor& x) { return dropout(gelu(x), 0.3); });
  expect_alike(
      input, [](const Tensor& x) { return gelu_dropout(x, 0.3, {.tanh = true}); },
      [](const Tensor& x) { return dropout(gelu_tanh(x), 0.3); });
}

TEST(FusedDropout, DropsAnInfinityToZeroAsDropoutDoes) {
  const Tensor x = on_device(full(64, kInf));
  manual_seed(3);
  const Tensor expected = dropout(x, 0.5);
  manual_seed(3);
  EXPECT_TRUE(same_bits(gelu_dropout(x, 0.5), expected));
}

TEST(Embedding, StartsThePaddingAtZeroAndGivesItNoGradient) {
  nn::Embedding table(3, 2, {.padding_idx = -2});
  nn::move_to(table, test_device());
  const Tensor y = table(int64s({1, 2, 1, 2}));
  EXPECT_TRUE(holds(y[0], {0, 0}));
  EXPECT_TRUE(holds(backward(sum(y)) [table.weight], { 0, 0, 0, 0, 2, 2 }));
  EXPECT_TRUE(throws([&] { table(int64s({3})).to_vector(); }, {"embedding", "index 3"}));
  EXPECT_TRUE(throws([] { nn::Embedding(3, 2, {.padding_idx = 3}); }, {"padding_idx", "3 rows"}));
}

TEST(LayerNorm, KeepsItsPrecisionFarFromZero) {
  EXPECT_TRUE(is_close(layer_norm(floats({9999, 10001}), {}, {}, 0), {-1, 1}));
  EXPECT_TRUE(holds(layer_norm(floats({5, 5, 5})), {0, 0, 0}));
  EXPECT_TRUE(throws([] { layer_norm(noise({2, 3}), noise(2)); }, {"layer_norm", "[2]", "[3]"}));
}

nn::TransformerEncoder make_encoder(bool norm_first, bool batch_first = true) {
  nn::TransformerEncoder encoder(6, 2, 2,
                                 {.dim_feedforward = 10,
                                  .activation = TransformerActivation::gelu,
                                  .batch_first = batch_first,
                                  .norm_first = norm_first});
  nn::move_to(encoder, test_device());
  return encoder;
}

TEST(TransformerEncoder, GivesAPackedBatchThePaddedOnesResults) {
  const EvalMode evaluating;
  const Ragged batch;
  for (const bool norm_first : {false, true}) {
    const nn::TransformerEncoder encoder = make_encoder(norm_first);
    expect_alike(
        noise({11, 6}),
        [&](const Tensor& x) { return slice(encoder(x, {.offsets = batch.offsets}), 0, 0, 8); },
        [&](const Tensor& x) {
          return batch.pack(encoder(batch.pad(x), {.key_padding_mask = batch.padding}));
        });
  }
}

TEST(TransformerEncoder, ComputesTheFirstTokensAsTheWholePassDoes) {
  const EvalMode evaluating;
  const Ragged batch;
  const nn::TransformerEncoder pre = make_encoder(true), post = make_encoder(false, false);
  const AttentionMask packed{.offsets = batch.offsets};
  expect_alike(
      noise({11, 6}), [&](const Tensor& x) { return pre.first_tokens(x, packed); },
      [&](const Tensor& x) { return index_select(pre(x, packed), 0, int64s({0, 3, 4})); });
  const AttentionMask padded{.key_padding_mask = batch.padding, .attn_mask = noise({6, 4, 4})};
  expect_alike(
      noise({4, 3, 6}), [&](const Tensor& x) { return post.first_tokens(x, padded); },
      [&](const Tensor& x) { return post(x, padded)[0]; });
}

/// As in make_fixtures.py.
struct Classifier {
  nn::Embedding tokens{11, 8, {.padding_idx = 0}};
  nn::TransformerEncoderLayer post{8, 2, {.dim_feedforward = 12, .dropout = 0}};
  nn::TransformerEncoderLayer pre{8,
                                  4,
                                  {.dim_feedforward = 12,
                                   .dropout = 0,
                                   .activation = TransformerActivation::gelu,
                                   .batch_first = true,
                                   .norm_first = true}};
  nn::TransformerEncoderLayer plain{8,
                                    1,
                                    {.dim_feedforward = 4,
                                     .dropout = 0,
                                     .activation = TransformerActivation::gelu_tanh,
                                     .batch_first = true,
                                     .bias = false}};
  nn::MultiheadAttention cross{8, 2, {.batch_first = true}};
  nn::MultiheadAttention uneven{8, 2, {.kdim = 3, .vdim = 5, .batch_first = true}};
  nn::RmsNorm norm{8};
  nn::Linear head{8, 3};
  REPRISE_FIELDS(tokens, post, pre, plain, cross, uneven, norm, head)

  Tensor operator()(const Tensor& ids, const Tensor& bias, const Tensor& memory) const {
    const Tensor padding = ids == 0;
    Tensor x = transpose(post(transpose(tokens(ids), 0, 1), {.key_padding_mask = padding}), 0, 1);
    x = plain(pre(x, {.is_causal = true}), {.attn_mask = bias});
    x += cross(x, memory, memory);
    x += uneven(x, slice(memory, 2, 0, 3), slice(memory, 2, 3));
    return head(mean(norm(x), 1));
  }
};

TEST(Transformer, TrainsAsPyTorchDoes) {
  const PyTorchFixture fixture("transformer");
  for (const Mode mode : {Mode::eager, Mode::compiled}) {
    Classifier model;
    fixture.initialize(model);
    nn::Sgd sgd(model, {.lr = nn::noam(0.05, 2)});
    fixture.expect_training("sgd", model, mode, [&](Gradients& applied) {
      Tensor loss = cross_entropy(model(fixture["ids"], fixture["bias"], fixture["memory"]),
                                  fixture["labels"],
                                  {.weight = fixture["class_weights"], .label_smoothing = 0.2});
      sgd.update(applied = backward(loss));
      return loss;
    });
  }
}

TEST(Schedule, WarmsUpAndThenFollowsAnother) {
  const nn::Schedule schedule = nn::warmup(nn::step_decay(8, 5, 0.5), 4);
  EXPECT_EQ(std::vector({schedule(0), schedule(2), schedule(3), schedule(5)}),
            std::vector({2., 6., 8., 4.}));
  EXPECT_EQ(nn::noam(8, 4)(15), 4);
  EXPECT_TRUE(throws([] { nn::noam(1, 0); }, {"noam", "at least 1"}));
}

}  // namespace
}  // namespace reprise::test
