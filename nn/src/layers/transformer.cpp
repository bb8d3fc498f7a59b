// Transformer encoder layers, pre-norm or post-norm, and their shortcut for the first token alone.
#include "reprise/nn/transformer.h"

#include "layers/transformer_blocks.h"
#include "ops/attention_op.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"

namespace reprise::nn {
namespace {

using detail::fail;
using EncoderLayer = TransformerEncoderLayer;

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
    : self_attn(d_model, nhead, detail::attention_options(settings)),
      linear1(d_model, settings.dim_feedforward, {.bias = settings.bias}),
      linear2(settings.dim_feedforward, d_model, {.bias = settings.bias}),
      norm1(d_model, detail::norm_options(settings)),
      norm2(d_model, detail::norm_options(settings)),
      options(settings) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMask& mask) const try {
  return detail::feed_forward(*this, norm2, detail::in_block(options, norm1, self_attn, x, mask));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, KeyValueCache& cache) const {
  return detail::feed_forward(*this, norm2, detail::in_block(options, norm1, self_attn, x, cache));
}

Tensor TransformerEncoderLayer::first_tokens(const Tensor& x, const AttentionMask& mask) const {
  const FirstTokens first(*this, x, mask);
  const auto [input, residual] = detail::enter_block(options, norm1, x);
  const Tensor attended = self_attn(first.of(input), input, input, first.mask());
  return flatten(
      detail::feed_forward(*this, norm2,
                           detail::leave_block(options, norm1, attended, first.of(residual))),
      0, -2);
}

TransformerEncoder::TransformerEncoder(std::int64_t d_model, std::int64_t nhead, int num_layers,
                                       const TransformerOptions& options) {
  detail::require_layers("TransformerEncoder", num_layers);
  for (int i = 0; i < num_layers; ++i) layers.emplace_back(d_model, nhead, options);
}

Tensor TransformerEncoder::operator()(const Tensor& x, const AttentionMask& mask) const try {
  Tensor y = x;
  for (const EncoderLayer& layer : layers) y = layer(y, mask);
  return y;
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor TransformerEncoder::operator()(const Tensor& x, std::vector<KeyValueCache>& caches) const {
  detail::require_caches("TransformerEncoder", layers.size(), caches.size());
  Tensor y = x;
  for (std::size_t i = 0; i < layers.size(); ++i) y = layers[i](y, caches[i]);
  return y;
}

Tensor TransformerEncoder::first_tokens(const Tensor& x, const AttentionMask& mask) const {
  if (layers.empty()) fail("TransformerEncoder: first_tokens needs at least one layer.");
  Tensor y = x;
  for (std::size_t i = 0; i + 1 < layers.size(); ++i) y = layers[i](y, mask);
  return layers.back().first_tokens(y, mask);
}

}  // namespace reprise::nn
