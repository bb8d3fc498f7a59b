// BERT and DistilBERT with a head that classifies, as transformers has them, on packed batches.
#pragma once

#include <vector>

#include "model.h"

namespace examples::text {

struct BertConfig {
  std::int64_t vocabulary = 0, positions = 0;
  std::int64_t token_types = 0;  ///< 0 makes it DistilBERT.
  std::int64_t width = 0, feedforward = 0, heads = 0, layers = 0;
  reprise::nn::TransformerActivation activation = reprise::nn::TransformerActivation::gelu;
  double eps = 1e-12;
  double dropout = 0.1, attention_dropout = 0.1, head_dropout = 0.1;

  bool is_distilled() const { return token_types == 0; }
};

struct BertLayer {
  reprise::nn::MultiheadAttention attention;
  reprise::nn::LayerNorm attention_norm;
  reprise::nn::Linear up, down;
  reprise::nn::LayerNorm output_norm;
  BertConfig config;
  REPRISE_FIELDS(attention, attention_norm, up, down, output_norm)

  explicit BertLayer(const BertConfig& sizes);

  /// The result for `queries`, which are all of `x` or some of its rows.
  reprise::Tensor operator()(const reprise::Tensor& queries, const reprise::Tensor& x,
                             const reprise::AttentionMask& mask) const;
};

struct Bert {
  reprise::nn::Embedding words, positions, token_types;
  reprise::nn::LayerNorm norm;
  std::vector<BertLayer> layers;
  reprise::nn::Linear pooler, classifier;
  BertConfig config;
  REPRISE_FIELDS(words, positions, token_types, norm, layers, pooler, classifier)

  Bert(const BertConfig& sizes, std::int64_t classes);

  /// The logits, [texts, classes].
  reprise::Tensor operator()(const Batch& batch) const;
};

/// From the names of transformers to these. The heads of other tasks are left out.
reprise::nn::LoadOptions from_transformers();

}  // namespace examples::text
