// Multi-head attention: the input and output projections around the attention op.
#include "reprise/nn/attention.h"

#include "ops/attention_op.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/dropout_mask.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/view.h"
#include "reprise/nn/init.h"

namespace reprise::nn {
namespace {

using detail::fail;
using detail::TensorAccess;

constexpr const char* kLayer = "MultiheadAttention";

bool is_same(const Tensor& a, const Tensor& b) {
  return TensorAccess::storage(a) == TensorAccess::storage(b) &&
         TensorAccess::offset(a) == TensorAccess::offset(b) && a.shape() == b.shape() &&
         a.strides() == b.strides() && TensorAccess::node(a) == TensorAccess::node(b) &&
         TensorAccess::output(a) == TensorAccess::output(b);
}

/// The rows of a stacked parameter that go with each of `parts` inputs: the last takes what is
/// left.
std::vector<Tensor> divide(const Tensor& stacked, std::size_t parts) {
  if (!stacked.defined() || parts == 1) return {stacked, stacked, stacked};
  const std::int64_t width = stacked.size(0) / 3;
  return parts == 2 ? split_with_sizes(stacked, {width, 2 * width}) : split(stacked, width);
}

Tensor swap_batch(const MultiheadAttention& layer, const Tensor& x) {
  return x.rank() == 3 && !layer.options.batch_first ? transpose(x, 0, 1) : x;
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t heads,
                                       const MultiheadAttentionOptions& settings)
    : num_heads(heads), options(settings) {
  if (heads < 1 || embed_dim < heads || embed_dim % heads != 0) {
    fail("{}: a width of {} cannot be divided among {} heads.", kLayer, embed_dim, heads);
  }
  detail::require_probability(kLayer, options.dropout);
  const std::int64_t kdim = options.kdim.value_or(embed_dim);
  const std::int64_t vdim = options.vdim.value_or(embed_dim);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = Parameter(init::xavier_uniform({3 * embed_dim, embed_dim}));
  } else {
    q_proj_weight = Parameter(init::xavier_uniform({embed_dim, embed_dim}));
    k_proj_weight = Parameter(init::xavier_uniform({embed_dim, kdim}));
    v_proj_weight = Parameter(init::xavier_uniform({embed_dim, vdim}));
  }
  out_proj = Linear(embed_dim, embed_dim, {.bias = options.bias});
  if (!options.bias) return;
  in_proj_bias = Parameter(zeros(3 * embed_dim));
  assign(out_proj.bias, 0);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const AttentionMask& mask) const try {
  return (*this)(x, x, x, mask);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor MultiheadAttention::operator()(const Tensor& x, KeyValueCache& cache) const try {
  if (x.rank() != 3 || !in_proj_weight.defined()) {
    fail("{}: a cache serves self-attention on a padded batch, but the input is {}.", kLayer,
         x.shape());
  }
  const Tensor projected = linear(swap_batch(*this, x), in_proj_weight, in_proj_bias);
  const std::vector<Tensor> parts = split(projected, x.size(2), 2);
  return swap_batch(
      *this,
      out_proj(cache.attend(parts[0], parts[1], parts[2], num_heads,
                            {.dropout = options.dropout, .quiet_softmax = options.quiet_softmax})));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMask& mask) const try {
  const bool is_stacked = in_proj_weight.defined();
  std::vector<Tensor> parts{query, key, value};
  if (is_stacked && is_same(key, value)) parts.resize(is_same(query, key) ? 1 : 2);
  const std::vector<Tensor> weights =
      is_stacked ? divide(in_proj_weight, parts.size())
                 : std::vector<Tensor>{q_proj_weight, k_proj_weight, v_proj_weight};
  const std::vector<Tensor> biases = divide(in_proj_bias, parts.size());

  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = linear(swap_batch(*this, parts[i]), weights[i], biases[i]);
  }
  return swap_batch(
      *this,
      out_proj(detail::attention_op(
          parts, num_heads,
          {.mask = mask, .dropout = options.dropout, .quiet_softmax = options.quiet_softmax})));
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::nn
