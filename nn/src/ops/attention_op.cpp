// Checks the operands and masks of attention, and launches its forward and backward kernels.
#include "ops/attention_op.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reprise/core/creation.h"
#include "reprise/core/detail/dropout_mask.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/attention.h"

namespace reprise::detail {
namespace {

constexpr const char* kAttention = "attention";

struct Triple {
  Tensor q, k, v;
};

/// The queries, keys and values as views of the parts, outside autograd.
Triple separate(const std::vector<Tensor>& parts) {
  const auto piece = [](const Tensor& x, int which, int count) {
    Shape shape = x.shape();
    shape.back() /= count;
    return restride(x, shape, x.strides(), which * shape.back() * x.strides().back());
  };
  if (parts.size() == 1)
    return {piece(parts[0], 0, 3), piece(parts[0], 1, 3), piece(parts[0], 2, 3)};
  if (parts.size() == 2) return {parts[0].detach(), piece(parts[1], 0, 2), piece(parts[1], 1, 2)};
  return {parts[0].detach(), parts[1].detach(), parts[2].detach()};
}

/// x as a matrix with dense rows, copied only if need be.
Tensor as_rows(const Tensor& x) {
  const Tensor rows = flatten(x.detach(), 0, -2);
  return rows.strides()[1] == 1 ? rows : contiguous(rows);
}

void check_operands(const Triple& x, std::int64_t heads) {
  const bool agree = x.k.shape() == x.v.shape() && x.q.rank() == x.k.rank() &&
                     x.q.size(-1) == x.k.size(-1) &&
                     (x.q.rank() == 2 || x.q.size(0) == x.k.size(0));
  if (!agree) {
    fail(
        "{}: the queries {}, keys {} and values {} do not fit: all need the same batch and width, "
        "and the keys and values the same length.",
        kAttention, x.q.shape(), x.k.shape(), x.v.shape());
  }
  const std::int64_t width = x.q.size(-1);
  if (heads < 1 || width < heads || width % heads != 0) {
    fail("{}: a width of {} cannot be divided among {} heads.", kAttention, width, heads);
  }
  if (width / heads > kMaxHeadSize) {
    fail("{}: a head has {} elements, but may have at most {}. Use more heads.", kAttention,
         width / heads, kMaxHeadSize);
  }
}

/// Checks the offsets of a packed batch. Returns the number of sequences, packed or not.
std::int64_t check_offsets(const Triple& x, const AttentionMask& mask) {
  const Tensor& offsets = mask.offsets;
  if (!offsets.defined()) {
    if (mask.key_offsets.defined())
      fail("{}: key_offsets needs offsets for the queries too.", kAttention);
    return x.q.rank() == 3 ? x.q.size(0) : 1;
  }
  require_indices(kAttention, offsets, "the offsets");
  if (x.q.rank() != 2 || offsets.rank() != 1 || offsets.numel() == 0) {
    fail("{}: a packed batch is [rows, width] with offsets [batch + 1], but these are {} and {}.",
         kAttention, x.q.shape(), offsets.shape());
  }
  if (mask.attn_mask.defined()) {
    fail("{}: a packed batch takes no attn_mask. Use is_causal or key_padding_mask, or pad it.",
         kAttention);
  }
  if (mask.key_offsets.defined()) {
    require_indices(kAttention, mask.key_offsets, "the key offsets");
    require_shape(kAttention, mask.key_offsets, offsets.shape(), "the key offsets");
  } else if (x.q.size(0) != x.k.size(0)) {
    fail("{}: there are {} rows of queries and {} of keys, so the keys need key_offsets.",
         kAttention, x.q.size(0), x.k.size(0));
  }
  return offsets.numel() - 1;
}

Tensor checked_key_padding(const Tensor& padding, Shape keys) {
  if (!padding.defined()) return {};
  keys.erase(keys.size() - 1);
  require_type(kAttention, padding, DType::boolean, "key_padding_mask");
  require_shape(kAttention, padding, keys, "key_padding_mask");
  return contiguous(padding);
}

/// An attn_mask as the bias that is added to the scores.
Tensor as_bias(const Tensor& mask, const Shape& scores) {
  if (!mask.defined()) return {};
  if (mask.dtype() != DType::boolean)
    require_float(kAttention, mask, "an attn_mask that is not bool");
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  return expand_attn_mask(mask.dtype() == DType::boolean ? where(mask, kHidden, 0.f) : mask,
                          scores);
}

/// The offsets of the queries and of the keys, as the device's kernels take them.
std::pair<Tensor, Tensor> offsets_for(const Triple& x, const AttentionMask& mask) {
  if (!mask.offsets.defined()) return {};
  const Tensor queries = contiguous(mask.offsets);
  const Tensor keys = mask.key_offsets.defined() ? contiguous(mask.key_offsets) : queries;
  if (x.q.device().is_cpu()) return {queries, keys};
  const Tensor checked_queries =
      allocate(kAttention, queries.numel() + 1, DType::int64, x.q.device());
  const Tensor checked_keys = empty_like(checked_queries);
  launch(kAttention,
         CheckOffsets{checked_queries, checked_keys, queries, keys, x.q.size(0), x.k.size(0)});
  return {checked_queries, checked_keys};
}

/// What the forward and the backward pass both read.
struct AttentionPass {
  Triple rows;
  Tensor query_offsets, key_offsets, key_padding, bias;
  std::int64_t sequences, heads;
  float scale;
  bool causal, quiet;
  DropoutMask dropout;
  Precision precision_used = precision();

  AttentionOperands operands() const {
    return {rows.q,    rows.k, rows.v, query_offsets, key_offsets, key_padding,    bias,
            sequences, heads,  scale,  causal,        quiet,       dropout.rule(), precision_used};
  }
};

}  // namespace

Tensor expand_attn_mask(const Tensor& mask, const Shape& scores) {
  const bool is_merged = mask.rank() == 3 && mask.size(0) == scores[0] * scores[1];
  const Tensor apart =
      is_merged ? reshape(mask, {scores[0], scores[1], mask.size(1), mask.size(2)}) : mask;
  if (!broadcasts_to(apart.shape(), scores)) {
    fail("{}: cannot broadcast the attn_mask {} to [batch, heads, queries, keys], which is {}.",
         kAttention, mask.shape(), scores);
  }
  return expand(apart, scores);
}

Tensor attention_op(const std::vector<Tensor>& parts, std::int64_t heads,
                    const AttentionOptions& options) {
  if (std::ranges::any_of(parts, is_bf16)) {
    std::vector<Tensor> floats(parts.size());
    std::ranges::transform(parts, floats.begin(), without_bf16);
    return attention_op(floats, heads, options);
  }
  std::vector<Shape> shapes;
  for (const Tensor& part : parts) {
    require_float(kAttention, part);
    if (part.rank() != 2 && part.rank() != 3) {
      fail("{}: an operand is {}, but must be [batch, length, width] or [rows, width].", kAttention,
           part.shape());
    }
    shapes.push_back(part.shape());
  }
  const Triple x = separate(parts);
  const AttentionMask& mask = options.mask;
  check_operands(x, heads);
  const std::int64_t batch = check_offsets(x, mask);
  const std::int64_t head_size = x.q.size(-1) / heads;
  const Device device = x.q.device();
  const Tensor bias =
      as_bias(without_bf16(mask.attn_mask), {batch, heads, x.q.size(-2), x.k.size(-2)});
  const auto [query_offsets, key_offsets] = offsets_for(x, mask);
  const AttentionPass pass{
      .rows = {as_rows(x.q), as_rows(x.k), as_rows(x.v)},
      .query_offsets = query_offsets,
      .key_offsets = key_offsets,
      .key_padding = checked_key_padding(mask.key_padding_mask, x.k.shape()),
      .bias = bias.defined() ? bias.detach() : bias,
      .sequences = batch,
      .heads = heads,
      .scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(head_size))),
      .causal = mask.is_causal,
      .quiet = options.quiet_softmax,
      .dropout = DropoutMask(kAttention, options.dropout, options.generator, device)};

  const Tensor y = allocate(kAttention, x.q.shape(), DType::float32, device);
  const Tensor peak = allocate(kAttention, {heads, pass.rows.q.size(0)}, DType::float32, device);
  const Tensor share = empty_like(peak);
  launch(kAttention, Attention{as_rows(y), peak, share, pass.operands()});

  const auto gradient = [pass, shapes, y, peak, share](const Tensor& dy, InputGradients& dx) {
    std::vector<Tensor> dparts;
    for (const Shape& shape : shapes) {
      dx[dparts.size()] = allocate(kAttention, shape, DType::float32, y.device());
      dparts.push_back(as_rows(dx[dparts.size()]));
    }
    Tensor& dbias = dx[shapes.size()];
    if (dx.wanted(shapes.size())) dbias = empty_like(pass.bias);
    const Triple d = separate(dparts);
    launch(kAttention, AttentionGradient{d.q, d.k, d.v, dbias, as_rows(contiguous(dy)), as_rows(y),
                                         peak, share, pass.operands()});
  };
  std::vector<Tensor> inputs = parts;
  inputs.push_back(bias);
  return with_gradient(kAttention, y, inputs, gradient);
}

}  // namespace reprise::detail
