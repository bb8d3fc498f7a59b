// The key-value cache. Its length reaches the kernels as data, so that a plan need not know it.
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/indexing.h"
#include "reprise/nn/attention.h"

namespace reprise {
namespace {

constexpr const char* kCache = "KeyValueCache";

/// Offsets that make each sequence's tokens so far a run of keys. Each is followed by the rest of
/// its capacity, as a run that has no query.
void mask_by_offsets(AttentionMask& mask, const Tensor& keys, std::int64_t length) {
  std::vector<std::int64_t> of_queries{0}, of_keys{0};
  for (std::int64_t row = 0; row < keys.size(0); ++row) {
    of_queries.insert(of_queries.end(), 2, row + 1);
    of_keys.insert(of_keys.end(), {row * keys.size(1) + length, (row + 1) * keys.size(1)});
  }
  mask.offsets = tensor(of_queries, keys.device());
  mask.key_offsets = tensor(of_keys, keys.device());
  if (mask.key_padding_mask.defined()) mask.key_padding_mask = flatten(mask.key_padding_mask);
}

}  // namespace

KeyValueCache::KeyValueCache(std::int64_t batch, std::int64_t capacity, std::int64_t width,
                             Device device)
    : keys_(zeros({batch, capacity, width}, {.device = device})), values_(zeros_like(keys_)) {}

Tensor KeyValueCache::positions(std::int64_t count) const {
  return arange(length_, length_ + count, 1, {.device = keys_.device()});
}

void KeyValueCache::truncate(std::int64_t length) {
  if (length < 0 || length > length_) {
    detail::fail("{}: cannot keep {} tokens of the {} that it holds.", kCache, length, length_);
  }
  length_ = length;
}

Tensor KeyValueCache::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                             std::int64_t heads, const AttentionOptions& options) {
  using detail::fail;
  detail::refuse_in_static_step("KeyValueCache::attend");
  detail::require_floating(kCache, query, "the queries");
  if (query.rank() != 3 || query.size(0) != keys_.size(0)) {
    fail("{}: the queries are {}, but must be [{}, tokens, width].", kCache, query.shape(),
         keys_.size(0));
  }
  const std::int64_t count = query.size(1);
  detail::require_shape(kCache, key, {keys_.size(0), count, keys_.size(2)}, "the keys");
  detail::require_shape(kCache, value, key.shape(), "the values");
  if (detail::needs_gradient(std::initializer_list<Tensor>{query, key, value})) {
    fail("{}: it has no gradient. Use it under NoGrad, and train without it, with is_causal.",
         kCache);
  }
  const Tensor& padding = options.mask.key_padding_mask;
  if (padding.defined())
    detail::require_shape(kCache, padding, {keys_.size(0), capacity()}, "key_padding_mask");
  if (options.mask.offsets.defined() || options.mask.attn_mask.defined()) {
    fail("{}: it makes its own causal mask, and takes no offsets or attn_mask.", kCache);
  }
  if (length_ + count > capacity()) {
    fail("{}: it holds {} tokens of at most {}, so {} more do not fit. Make a larger one.", kCache,
         length_, capacity(), count);
  }

  const Tensor places = positions(count);
  const Tensor new_keys = detail::plain(key), new_values = detail::plain(value);
  launch(kCache, detail::Put{.y = keys_, .x = new_keys, .index = places});
  launch(kCache, detail::Put{.y = values_, .x = new_values, .index = places});

  AttentionOptions masked = options;
  AttentionMask& mask = masked.mask;
  mask.is_causal = count > 1 && length_ == 0;
  Tensor y;
  if (count == 1) {
    mask_by_offsets(mask, keys_, length_ + 1);
    y = unsqueeze(
        attention(squeeze(query, 1), flatten(keys_, 0, 1), flatten(values_, 0, 1), heads, masked),
        1);
  } else if (length_ == 0) {
    if (padding.defined()) mask.key_padding_mask = slice(padding, 1, 0, count);
    y = attention(query, new_keys, new_values, heads, masked);
  } else {
    const Tensor slots = arange(capacity(), {.device = keys_.device()});
    const Tensor is_unused = expand(slots >= length_ + count, {keys_.size(0), capacity()});
    mask.attn_mask = slots > unsqueeze(places, 1);
    mask.key_padding_mask = padding.defined() ? padding | is_unused : is_unused;
    y = attention(query, keys_, values_, heads, masked);
  }
  length_ += count;
  return y;
}

}  // namespace reprise
