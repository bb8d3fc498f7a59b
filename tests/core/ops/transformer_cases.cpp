// What transformers are made of: attention, norms over the last axis, embeddings and fused dropout.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/ops/op_case.h"
#include "reprise/core/creation.h"
#include "reprise/nn/attention.h"
#include "reprise/nn/embedding.h"
#include "reprise/nn/fused_dropout.h"
#include "reprise/nn/layer_norm.h"
#include "support/device.h"

namespace reprise::test {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// What is added to the score at [batch, head, query, key].
using Bias = std::function<double(const Arrays& x, const Dims& at)>;

/// The first three inputs are [batch, length, width], or [length, width] for one sequence.
Array attend(const Arrays& x, std::int64_t heads, const Bias& bias, bool quiet) {
  const Shape& shape = x[0].shape;
  const std::int64_t width = shape.back(), size = width / heads;
  const std::int64_t queries = shape[shape.size() - 2], keys = x[1].shape[shape.size() - 2];
  Array y{shape, Lane(x[0].values.size())};
  reference::for_each({shape.size() == 3 ? shape[0] : 1, heads, queries}, [&](const Dims& at) {
    const std::int64_t query = (at[0] * queries + at[2]) * width + at[1] * size;
    const auto key = [&](std::int64_t j) { return (at[0] * keys + j) * width + at[1] * size; };
    Lane weights(keys);
    for (std::int64_t j = 0; j < keys; ++j) {
      double dot = 0;
      for (std::int64_t i = 0; i < size; ++i)
        dot += x[0].values[query + i] * x[1].values[key(j) + i];
      weights[j] = std::exp(dot / std::sqrt(size) + (bias ? bias(x, {at[0], at[1], at[2], j}) : 0));
    }
    const double total = reference::sum(weights) + (quiet ? 1 : 0);
    for (std::int64_t j = 0; j < keys && total > 0; ++j) {
      for (std::int64_t i = 0; i < size; ++i) {
        y.values[query + i] += weights[j] / total * x[2].values[key(j) + i];
      }
    }
  });
  return y;
}

struct AttentionCase {
  std::string name;
  Shape queries, keys;
  std::int64_t heads = 2;
  std::vector<Input> masks = {};
  std::function<AttentionMask(const Tensors&)> mask = [](const Tensors&) {
    return AttentionMask{};
  };
  Bias bias = nullptr;
  bool quiet = false;
};

OpCase row_for(const AttentionCase& c) {
  std::vector<Input> inputs{reals(c.queries, -1, 1), reals(c.keys, -1, 1), reals(c.keys)};
  inputs.insert(inputs.end(), c.masks.begin(), c.masks.end());
  return {"attention_" + c.name, inputs,
          [c](const Tensors& x) {
            return attention(x[0], x[1], x[2], c.heads,
                             {.mask = c.mask(x), .quiet_softmax = c.quiet});
          },
          [c](const Arrays& x) { return attend(x, c.heads, c.bias, c.quiet); }};
}

/// The rows beyond the last offsets see nothing, and are seen by nothing.
OpCase packed_case(const std::string& name, const std::vector<std::int64_t>& query_offsets,
                   const std::vector<std::int64_t>& key_offsets, DType dtype, bool causal) {
  const auto sequence = [](const std::vector<std::int64_t>& offsets, std::int64_t row) {
    return std::ranges::upper_bound(offsets, row) - offsets.begin() - 1;
  };
  OpCase row = row_for({.name = name,
                        .queries = {query_offsets.back() + 2, 6},
                        .keys = {key_offsets.back() + 3, 6},
                        .bias = [=](const Arrays&, const Dims& at) {
                          const std::int64_t own = sequence(query_offsets, at[2]);
                          const bool sees =
                              at[2] < query_offsets.back() && own == sequence(key_offsets, at[3]) &&
                              (!causal || at[3] - key_offsets[own] <= at[2] - query_offsets[own]);
                          return sees ? 0 : kHidden;
                        }});
  row.make_op = [=]() -> Op {
    const AttentionMask mask{.offsets = tensor(query_offsets, test_device()).to(dtype),
                             .key_offsets = tensor(key_offsets, test_device()).to(dtype),
                             .is_causal = causal};
    return [mask](const Tensors& x) { return attention(x[0], x[1], x[2], 2, {.mask = mask}); };
  };
  return row;
}

void add_attention(OpTable& table) {
  const auto causal = [](const Tensors&) { return AttentionMask{.is_causal = true}; };
  const auto hides_later = [](const Arrays&, const Dims& at) {
    return at[3] > at[2] ? kHidden : 0;
  };
  const auto by_mask = [](const Tensors& x) { return AttentionMask{.attn_mask = x[3]}; };
  const std::int64_t length = large(135, 67);
  const AttentionCase cases[] = {
      {"of_a_batch", {kBatch, 7, 12}, {kBatch, 9, 12}},
      {"of_no_keys", {2, 3, 4}, {2, 0, 4}},
      {"of_several_tiles", {length, 4}, {length + 2, 4}, 1},
      {"with_wide_heads", {3, 144}, {4, 144}},
      {.name = "quiet", .queries = {2, 3, 6}, .keys = {2, 4, 6}, .quiet = true},
      {"causal", {1, length, 3}, {1, length, 3}, 1, {}, causal, hides_later},
      {"causal_with_more_keys", {2, 3, 6}, {2, 7, 6}, 2, {}, causal, hides_later},
      {"with_padded_keys",
       {7, 3, 6},
       {7, 2, 6},
       2,
       {bools({7, 2})},
       [](const Tensors& x) { return AttentionMask{.key_padding_mask = x[3]}; },
       [](const Arrays& x, const Dims& at) { return x[3][{at[0], at[3]}] != 0 ? kHidden : 0; }},
      {"with_a_bool_mask",
       {2, 6, 6},
       {2, 3, 6},
       2,
       {bools({6, 3})},
       by_mask,
       [](const Arrays& x, const Dims& at) { return x[3][{at[2], at[3]}] != 0 ? kHidden : 0; }},
      {"with_a_learned_bias",
       {3, 4, 6},
       {3, 6, 6},
       2,
       {reals({2, 4, 6})},
       [](const Tensors& x) { return AttentionMask{.attn_mask = x[3], .is_causal = true}; },
       [=](const Arrays& x, const Dims& at) {
         return x[3][{at[1], at[2], at[3]}] + hides_later(x, at);
       }},
      {"with_a_mask_for_each_head",
       {3, 4, 6},
       {3, 2, 6},
       2,
       {reals({6, 4, 2})},
       by_mask,
       [](const Arrays& x, const Dims& at) { return x[3][{at[0] * 2 + at[1], at[2], at[3]}]; }}};
  for (const AttentionCase& c : cases) table.push_back(row_for(c));

  OpCase rounded = row_for({"in_tf32", {2, 35, 20}, {2, 37, 20}, 1, {}, causal, hides_later});
  rounded.precision = Precision::tf32;
  rounded.tolerance = 4e-3;
  table.push_back(rounded);

  table.push_back(packed_case("packed", {0, 3, 3, 4, 39}, {0, 3, 3, 4, 39}, DType::int32, true));
  table.push_back(
      packed_case("packed_across", {0, 1, 2, 2, 7}, {0, 4, 4, 6, 9}, DType::int64, false));
}

/// The inputs are x, and perhaps a weight and a bias.
OpCase norm_case(const std::string& suffix, bool centres, const std::vector<Input>& inputs) {
  constexpr double kEps = 1e-3;
  return {(centres ? "layer_norm" : "rms_norm") + suffix, inputs,
          [=](Tensors x) {
            x.resize(3);
            return centres ? layer_norm(x[0], x[1], x[2], kEps) : rms_norm(x[0], x[1], kEps);
          },
          [=](Arrays x) {
            x[0] = reference::rewrite_lanes(x[0], x[0].shape.size() - 1, [&](Lane& lane) {
              const auto count = static_cast<double>(lane.size());
              const double mean = centres ? reference::sum(lane) / count : 0;
              double squares = 0;
              for (const double value : lane) squares += (value - mean) * (value - mean);
              for (double& value : lane) value = (value - mean) / std::sqrt(squares / count + kEps);
            });
            return reference::map(x, [](const Lane& v) {
              return v[0] * (v.size() > 1 ? v[1] : 1) + (v.size() > 2 ? v[2] : 0);
            });
          }};
}

void add_norms(OpTable& table) {
  table.push_back(norm_case("", true, {reals({kBatch, 2, 19}), reals({19}), reals({19})}));
  table.push_back(norm_case("_without_parameters", true, {reals({kBatch, 32})}));
  table.push_back(norm_case("_of_long_rows", true, {reals({2, 600}), reals({600}), reals({600})}));
  table.push_back(norm_case("", false, {reals({kBatch, 19}), reals({19})}));
  table.push_back(norm_case("_of_a_vector", false, {reals({7})}));
}

void add_embeddings(OpTable& table) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    table.push_back({"embedding_by_" + to_string(dtype),
                     {indices({kBatch, 3}, 9, dtype), reals({9, 37})},
                     [](const Tensors& x) { return embedding(x[0], x[1]); },
                     [](const Arrays& x) {
                       return reference::tabulate({x[0].shape[0], 3, 37}, [&](const Dims& at) {
                         return x[1][{static_cast<std::int64_t>(x[0][{at[0], at[1]}]), at[2]}];
                       });
                     }});
  }
}

double gelu_by_tanh(const Lane& v) {
  const double x = v[0];
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

/// With nothing dropped. The tests of the layers hold the masks to those of `dropout`.
void add_fused_dropout(OpTable& table) {
  const auto mapped = [](double (*function)(const Lane&)) {
    return [=](const Arrays& x) { return reference::map(x, function); };
  };
  const auto with_tanh = [](const Tensors& x) { return gelu_tanh(x[0]); };
  table.push_back({"gelu_tanh", {reals({kBatch, 7}, -4, 5)}, with_tanh, mapped(gelu_by_tanh)});
  table.push_back({"gelu_tanh_extremes",
                   {exactly({6}, {0, 1e-20, 1e30, -1e30, kInf, kNan})},
                   with_tanh,
                   mapped(gelu_by_tanh)});
  table.push_back(
      {"gelu_dropout",
       {reals({kBatch, 7}, -4, 5)},
       [](const Tensors& x) { return gelu_dropout(x[0], 0); },
       mapped([](const Lane& v) { return v[0] * std::erfc(-v[0] / std::numbers::sqrt2) / 2; })});
  table.push_back({"dropout_add",
                   {reals({kBatch, 7}), reals({kBatch, 7})},
                   [](const Tensors& x) { return dropout_add(x[0], x[1], 0); },
                   mapped(reference::sum)});
}

}  // namespace

void add_transformer_cases(OpTable& table) {
  add_attention(table);
  add_norms(table);
  add_embeddings(table);
  add_fused_dropout(table);
}

}  // namespace reprise::test
