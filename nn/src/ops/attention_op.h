// Scaled dot-product attention as one differentiable op, on separate or fused QKV projections.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/nn/attention.h"

namespace reprise::detail {

/// `attention`, of {q, k, v}, of {q, kv} or of {qkv}: operands that one projection made lie side by
/// side in its last axis. So do their gradients, which need no joining.
Tensor attention_op(const std::vector<Tensor>& parts, std::int64_t heads,
                    const AttentionOptions& options);

/// An attn_mask as a view of `scores`, which is [batch, heads, queries, keys].
Tensor expand_attn_mask(const Tensor& mask, const Shape& scores);

}  // namespace reprise::detail
