// The public `attention`, which reduces grouped-query attention to the plain op.
#include "ops/attention_op.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/view.h"

namespace reprise {
namespace {

/// x [..., length, width] with its last two axes cut up anew.
Tensor with_last_axes(const Tensor& x, int old_axes, const Shape& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank() - old_axes; ++axis) shape.push_back(x.size(axis));
  for (const std::int64_t size : axes) shape.push_back(size);
  return reshape(x, shape);
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, std::int64_t heads,
                 const AttentionOptions& options) {
  const std::int64_t shared = options.kv_heads.value_or(heads);
  if (shared == heads) return detail::attention_op({query, key, value}, heads, options);
  for (const Tensor& x : {query, key, value}) detail::require_floating("attention", x);
  if (shared < 1 || heads < 1 || heads % shared != 0 || query.rank() < 2 ||
      key.rank() != query.rank() || key.shape() != value.shape() || query.size(-1) % heads != 0 ||
      key.size(-1) * heads != query.size(-1) * shared) {
    detail::fail(
        "attention: the queries {} with {} heads do not fit the keys {} and values {} with {}: all "
        "heads need one size, and the second count must divide the first.",
        query.shape(), heads, key.shape(), value.shape(), shared);
  }
  const std::int64_t group = heads / shared, size = query.size(-1) / heads, length = query.size(-2);
  const AttentionMask& mask = options.mask;
  if (mask.is_causal || mask.attn_mask.defined()) {
    const auto repeated = [&](const Tensor& x) {
      Tensor by_head = with_last_axes(x, 1, {shared, 1, size});
      Shape shape = by_head.shape();
      shape[shape.size() - 2] = group;
      return flatten(expand(by_head, shape), -3);
    };
    return detail::attention_op({query, repeated(key), repeated(value)}, heads, options);
  }
  // Where a query's place does not matter, a group's heads are as many more queries.
  AttentionOptions folded = options;
  if (mask.offsets.defined()) {
    folded.mask.offsets = mask.offsets * group;
    if (!mask.key_offsets.defined()) folded.mask.key_offsets = mask.offsets;
  }
  const Tensor by_group = transpose(with_last_axes(query, 1, {shared, group, size}), -3, -2);
  const Tensor y = detail::attention_op(
      {with_last_axes(by_group, 4, {length * group, shared * size}), key, value}, shared, folded);
  return flatten(transpose(with_last_axes(y, 2, {length, group, shared, size}), -3, -2), -3);
}

}  // namespace reprise
