// Transformer encoders and decoders, with PyTorch's results and parameter names. They take padded
// or packed batches, as attention.h describes them.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/core/walk.h"
#include "reprise/nn/attention.h"
#include "reprise/nn/layer_norm.h"
#include "reprise/nn/linear.h"

namespace reprise::nn {

enum class TransformerActivation : std::uint8_t { relu, gelu, gelu_tanh };

struct TransformerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  TransformerActivation activation = TransformerActivation::relu;
  double layer_norm_eps = 1e-5;
  /// Padded batches are [batch, length, width] and not [length, batch, width].
  bool batch_first = false;
  /// Normalises the input of each block (pre-norm), and not the sum after it (post-norm).
  bool norm_first = false;
  bool bias = true;
  bool quiet_softmax = false;
};

/// Self-attention and then a feed-forward block, each with a residual connection and a norm.
struct TransformerEncoderLayer {
  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;
  TransformerOptions options;
  REPRISE_FIELDS(self_attn, linear1, linear2, norm1, norm2)

  TransformerEncoderLayer() = default;
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerOptions& settings = {});

  Tensor operator()(const Tensor& x, const AttentionMask& mask = {}) const;
  /// Causally, on new tokens after those in the cache, as a language model generates.
  Tensor operator()(const Tensor& x, KeyValueCache& cache) const;

  /// The result at the first token of each sequence, as [batch, width]: what a classifier reads.
  /// For the other tokens it computes only keys and values, a sixth of the usual work. The row of
  /// an empty sequence means nothing.
  Tensor first_tokens(const Tensor& x, const AttentionMask& mask = {}) const;
};

/// Layers in a row. Each starts from weights of its own, where PyTorch copies one layer's.
struct TransformerEncoder {
  detail::LayerList<TransformerEncoderLayer> layers;
  REPRISE_FIELDS(layers)

  TransformerEncoder() = default;
  TransformerEncoder(std::int64_t d_model, std::int64_t nhead, int num_layers,
                     const TransformerOptions& options = {});

  Tensor operator()(const Tensor& x, const AttentionMask& mask = {}) const;
  /// With a cache for each layer.
  Tensor operator()(const Tensor& x, std::vector<KeyValueCache>& caches) const;
  /// The result at the first token of each sequence. Only the last layer can skip the other tokens:
  /// see `TransformerEncoderLayer::first_tokens`.
  Tensor first_tokens(const Tensor& x, const AttentionMask& mask = {}) const;
};

/// As in PyTorch, nothing is causal unless asked: `{.target = {.is_causal = true}}`.
struct DecoderMasks {
  AttentionMask target = {};  ///< For the self-attention.
  AttentionMask memory = {};  ///< For the attention to the encoder's result.
  REPRISE_FIELDS(target, memory)
};

/// Self-attention, attention to the encoder's result, and a feed-forward block.
struct TransformerDecoderLayer {
  MultiheadAttention self_attn, multihead_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2, norm3;
  TransformerOptions options;
  REPRISE_FIELDS(self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3)

  TransformerDecoderLayer() = default;
  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerOptions& settings = {});

  Tensor operator()(const Tensor& target, const Tensor& memory,
                    const DecoderMasks& masks = {}) const;
  /// Causally, on new tokens after those in the cache.
  Tensor operator()(const Tensor& target, const Tensor& memory, KeyValueCache& cache,
                    const AttentionMask& memory_mask = {}) const;
};

struct TransformerDecoder {
  detail::LayerList<TransformerDecoderLayer> layers;
  REPRISE_FIELDS(layers)

  TransformerDecoder() = default;
  TransformerDecoder(std::int64_t d_model, std::int64_t nhead, int num_layers,
                     const TransformerOptions& options = {});

  Tensor operator()(const Tensor& target, const Tensor& memory,
                    const DecoderMasks& masks = {}) const;
  /// With a cache for each layer.
  Tensor operator()(const Tensor& target, const Tensor& memory, std::vector<KeyValueCache>& caches,
                    const AttentionMask& memory_mask = {}) const;
};

}  // namespace reprise::nn
