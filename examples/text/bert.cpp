// BERT's forward pass, and the names of its weights in transformers.
#include "bert.h"

namespace examples::text {

using namespace reprise;

BertLayer::BertLayer(const BertConfig& sizes)
    : attention(sizes.width, sizes.heads, {.dropout = sizes.attention_dropout}),
      attention_norm(sizes.width, {.eps = sizes.eps}),
      up(sizes.width, sizes.feedforward),
      down(sizes.feedforward, sizes.width),
      output_norm(sizes.width, {.eps = sizes.eps}),
      config(sizes) {}

Tensor BertLayer::operator()(const Tensor& queries, const Tensor& x,
                             const AttentionMask& mask) const {
  const Tensor attended = attention(queries, x, x, mask);
  const Tensor y =
      attention_norm(queries + dropout(attended, config.is_distilled() ? 0 : config.dropout));
  Tensor hidden = up(y);
  hidden = config.activation == nn::TransformerActivation::gelu   ? gelu(hidden)
           : config.activation == nn::TransformerActivation::relu ? relu(hidden)
                                                                  : gelu_tanh(hidden);
  return output_norm(y + dropout(down(hidden), config.dropout));
}

Bert::Bert(const BertConfig& sizes, std::int64_t classes)
    : words(sizes.vocabulary, sizes.width),
      positions(sizes.positions, sizes.width),
      norm(sizes.width, {.eps = sizes.eps}),
      pooler(sizes.width, sizes.width),
      classifier(sizes.width, classes),
      config(sizes) {
  if (!sizes.is_distilled()) token_types = nn::Embedding(sizes.token_types, sizes.width);
  for (std::int64_t i = 0; i < sizes.layers; ++i) layers.emplace_back(sizes);
  for (const nn::Linear* layer : {&pooler, &classifier}) {
    assign(layer->weight, normal(layer->weight.shape(), 0, 0.02));
    assign(layer->bias, 0);
  }
}

Tensor Bert::operator()(const Batch& batch) const {
  Tensor x = words(batch.ids) + positions(batch.positions);
  if (!config.is_distilled()) x = x + select(token_types.weight, 0, 0);
  x = dropout(norm(x), config.dropout);
  for (std::size_t i = 0; i + 1 < layers.size(); ++i)
    x = layers[i](x, x, {.offsets = batch.offsets});

  // The head reads only each text's first token, so the last layer has no other queries.
  const Tensor firsts = index_select(x, 0, slice(batch.offsets, 0, 0, -1));
  const Tensor one_each = arange(batch.offsets.numel(), {.device = x.device()});
  x = pooler(layers.back()(firsts, x, {.offsets = one_each, .key_offsets = batch.offsets}));
  return classifier(dropout(config.is_distilled() ? relu(x) : tanh(x), config.head_dropout));
}

nn::LoadOptions from_transformers() {
  return {.rename_patterns = {{R"(^(distil)?bert\.)", ""},
                              {R"(\.gamma$)", ".weight"},
                              {R"(\.beta$)", ".bias"},
                              {R"(^embeddings\.(\w+)_embeddings)", "$1s"},
                              {R"(^embeddings\.LayerNorm)", "norm"},
                              {R"(^(encoder|transformer)\.layer)", "layers"},
                              {R"((self\.query|q_lin)\.(\w+))", "in_proj_$2[0]"},
                              {R"((self\.key|k_lin)\.(\w+))", "in_proj_$2[1]"},
                              {R"((self\.value|v_lin)\.(\w+))", "in_proj_$2[2]"},
                              {R"(attention\.(output\.dense|out_lin))", "attention.out_proj"},
                              {R"(attention\.output\.LayerNorm|sa_layer_norm)", "attention_norm"},
                              {R"(intermediate\.dense|ffn\.lin1)", "up"},
                              {R"(output\.dense|ffn\.lin2)", "down"},
                              {R"(output\.LayerNorm|output_layer_norm)", "output_norm"},
                              {R"(^(pooler\.dense|pre_classifier))", "pooler"}},
          .ignore = R"(^(cls\.|vocab_|qa_outputs\.)|_ids$)"};
}

}  // namespace examples::text
