// Transformer decoder layers.
#include "layers/transformer_blocks.h"
#include "reprise/core/detail/layer_error.h"

namespace reprise::nn {
namespace {

/// `context` is the mask or the cache of the self-attention.
template <class Context>
Tensor decode(const TransformerDecoderLayer& layer, const Tensor& target, Context& context,
              const Tensor& memory, const AttentionMask& memory_mask) try {
  Tensor y = detail::in_block(layer.options, layer.norm1, layer.self_attn, target, context);
  y = detail::in_block(layer.options, layer.norm2, layer.multihead_attn, y, memory, memory,
                       memory_mask);
  return detail::feed_forward(layer, layer.norm3, y);
} catch (const Error&) {
  detail::rethrow_in_layer(layer);
}

}  // namespace

TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerOptions& settings)
    : self_attn(d_model, nhead, detail::attention_options(settings)),
      multihead_attn(d_model, nhead, detail::attention_options(settings)),
      linear1(d_model, settings.dim_feedforward, {.bias = settings.bias}),
      linear2(settings.dim_feedforward, d_model, {.bias = settings.bias}),
      norm1(d_model, detail::norm_options(settings)),
      norm2(d_model, detail::norm_options(settings)),
      norm3(d_model, detail::norm_options(settings)),
      options(settings) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& target, const Tensor& memory,
                                           const DecoderMasks& masks) const {
  return decode(*this, target, masks.target, memory, masks.memory);
}

Tensor TransformerDecoderLayer::operator()(const Tensor& target, const Tensor& memory,
                                           KeyValueCache& cache,
                                           const AttentionMask& memory_mask) const {
  return decode(*this, target, cache, memory, memory_mask);
}

TransformerDecoder::TransformerDecoder(std::int64_t d_model, std::int64_t nhead, int num_layers,
                                       const TransformerOptions& options) {
  detail::require_layers("TransformerDecoder", num_layers);
  for (int i = 0; i < num_layers; ++i) layers.emplace_back(d_model, nhead, options);
}

Tensor TransformerDecoder::operator()(const Tensor& target, const Tensor& memory,
                                      const DecoderMasks& masks) const {
  Tensor y = target;
  for (const TransformerDecoderLayer& layer : layers) y = layer(y, memory, masks);
  return y;
}

Tensor TransformerDecoder::operator()(const Tensor& target, const Tensor& memory,
                                      std::vector<KeyValueCache>& caches,
                                      const AttentionMask& memory_mask) const {
  detail::require_caches("TransformerDecoder", layers.size(), caches.size());
  Tensor y = target;
  for (std::size_t i = 0; i < layers.size(); ++i) y = layers[i](y, memory, caches[i], memory_mask);
  return y;
}

}  // namespace reprise::nn
