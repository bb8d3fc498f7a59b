// Transformer encoder layers, pre-norm or post-norm, and their shortcut for the first token alone.
#include "reprise/nn/transformer.h"

#include "layers/pre_norm.h"
#include "ops/attention_op.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"
#include "reprise/nn/fused_dropout.h"

namespace reprise::nn {
namespace {

using detail::fail;
using EncoderLayer = TransformerEncoderLayer;

/// What goes into a block, and what goes around it.
detail::PreNorm enter(const EncoderLayer& layer, const LayerNorm& norm, const Tensor& x) {
  return layer.options.norm_first ? detail::pre_norm(norm, x) : detail::PreNorm{x, x};
}

Tensor leave(const EncoderLayer& layer, const LayerNorm& norm, const Tensor& y,
             const Tensor& residual) {
  const Tensor sum = dropout_add(y, residual, layer.options.dropout);
  return layer.options.norm_first ? sum : norm(sum);
}

Tensor activate(const Tensor& x, const TransformerOptions& options) {
  if (options.activation == TransformerActivation::relu) {
    return dropout(x, options.dropout, {.activation = Activation::relu});
  }
  return gelu_dropout(x, options.dropout,
                      {.tanh = options.activation == TransformerActivation::gelu_tanh});
}

Tensor feed_forward(const EncoderLayer& layer, const Tensor& x) {
  const auto [input, residual] = enter(layer, layer.norm2, x);
  const Tensor hidden = activate(layer.linear1(input), layer.options);
  return leave(layer, layer.norm2, layer.linear2(hidden), residual);
}

/// The first token of each sequence, as a batch of sequences of length 1.
class FirstTokens {
 public:
  FirstTokens(const EncoderLayer& layer, const Tensor& x, const AttentionMask& mask) : mask_(mask) {
    detail::require_floating("first_tokens", x, "the input");
    axis_ = x.rank() == 3 && layer.options.batch_first ? 1 : 0;
    if (x.rank() < 2 || x.rank() > 3 || x.size(axis_) == 0) {
      fail("first_tokens: the input is {}, which holds no sequences with a first token.",
           x.shape());
    }
    if (mask.offsets.defined()) {
      // An empty sequence may begin at the very end.
      rows_ = clamp_max(slice(mask.offsets, 0, 0, -1), x.size(0) - 1);
      mask_.key_offsets = mask.offsets;
      mask_.offsets = arange(mask.offsets.numel(), {.device = x.device()});
    } else if (mask.attn_mask.defined()) {
      const std::int64_t batch = x.rank() == 3 ? x.size(1 - axis_) : 1;
      const Shape scores{batch, layer.self_attn.num_heads, x.size(axis_), x.size(axis_)};
      mask_.attn_mask = slice(detail::expand_attn_mask(mask.attn_mask, scores), 2, 0, 1);
    }
  }

  Tensor of(const Tensor& x) const {
    return rows_.defined() ? index_select(x, 0, rows_) : slice(x, axis_, 0, 1);
  }

  /// The mask for the first tokens as queries, and all tokens as keys.
  const AttentionMask& mask() const { return mask_; }

 private:
  AttentionMask mask_;
  int axis_ = 0;
  Tensor rows_;
};

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerOptions& settings)
    : self_attn(d_model, nhead,
                {.dropout = settings.dropout,
                 .bias = settings.bias,
                 .batch_first = settings.batch_first,
                 .quiet_softmax = settings.quiet_softmax}),
      linear1(d_model, settings.dim_feedforward, {.bias = settings.bias}),
      linear2(settings.dim_feedforward, d_model, {.bias = settings.bias}),
      norm1(d_model, {.eps = settings.layer_norm_eps, .bias = settings.bias}),
      norm2(d_model, {.eps = settings.layer_norm_eps, .bias = settings.bias}),
      options(settings) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMask& mask) const try {
  const auto [input, residual] = enter(*this, norm1, x);
  return feed_forward(*this, leave(*this, norm1, self_attn(input, mask), residual));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor TransformerEncoderLayer::first_tokens(const Tensor& x, const AttentionMask& mask) const {
  const FirstTokens first(*this, x, mask);
  const auto [input, residual] = enter(*this, norm1, x);
  const Tensor attended = self_attn(first.of(input), input, input, first.mask());
  return flatten(feed_forward(*this, leave(*this, norm1, attended, first.of(residual))), 0, -2);
}

TransformerEncoder::TransformerEncoder(std::int64_t d_model, std::int64_t nhead, int num_layers,
                                       const TransformerOptions& options) {
  if (num_layers < 1) {
    fail("TransformerEncoder: the number of layers is {}, but must be at least 1.", num_layers);
  }
  for (int i = 0; i < num_layers; ++i) layers.emplace_back(d_model, nhead, options);
}

Tensor TransformerEncoder::operator()(const Tensor& x, const AttentionMask& mask) const try {
  Tensor y = x;
  for (const EncoderLayer& layer : layers) y = layer(y, mask);
  return y;
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor TransformerEncoder::first_tokens(const Tensor& x, const AttentionMask& mask) const {
  if (layers.empty()) fail("TransformerEncoder: first_tokens needs at least one layer.");
  Tensor y = x;
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) y = layers[i](y, mask);
  return layers.back().first_tokens(y, mask);
}

}  // namespace reprise::nn
