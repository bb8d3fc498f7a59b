// Multi-head scaled dot-product attention. It is one op, which never stores the matrix of scores,
// so its memory grows linearly with the length of a sequence.
//
// A batch is padded, as [batch, length, width], or packed: [rows, width] holds the sequences one
// after another, and offsets say where each begins. Both give the same results, and a packed batch
// spends nothing on padding. A matrix without offsets is one sequence.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/core/parameter.h"
#include "reprise/core/random.h"
#include "reprise/nn/linear.h"

namespace reprise {

/// Which keys each query sees. A query that sees none gives 0, where PyTorch's layer gives NaN.
struct AttentionMask {
  /// Packed: integers [batch + 1], from 0 upwards. Sequence b has the rows from offsets[b] up to
  /// offsets[b + 1], and may be empty. Rows beyond the last offset fill the batch up to a common
  /// size: attention does not read them, and gives 0 there. A bad offset throws as a bad index
  /// does.
  Tensor offsets = {};
  /// Packed: the offsets of the keys and values, in the form of `offsets`. Left out, they are the
  /// queries' offsets.
  Tensor key_offsets = {};
  /// Bool [batch, keys], or for a matrix [keys]. A key is hidden where it is true.
  Tensor key_padding_mask = {};
  /// A mask on the scores, not for packed batches. It broadcasts to [batch, heads, queries, keys],
  /// or else is [batch * heads, queries, keys]. Floats are added to the scores, and may be learned.
  /// Bools hide a key where they are true, as in PyTorch's MultiheadAttention.
  Tensor attn_mask = {};
  /// Query i of a sequence sees its keys 0 to i.
  bool is_causal = false;
  REPRISE_FIELDS(offsets, key_offsets, key_padding_mask, attn_mask, is_causal)
};

struct AttentionOptions {
  AttentionMask mask = {};
  double dropout = 0;                          ///< On the weights, after the softmax.
  std::optional<double> scale = std::nullopt;  ///< Left out, 1 / sqrt(width / heads).
  /// Weights are exp(s) / (1 + sum(exp(s))), so that a head can attend to nothing.
  bool quiet_softmax = false;
  Generator* generator = nullptr;
  /// Grouped-query attention: the keys and values have this many heads, each shared by a run of the
  /// queries' heads. Left out, they have as many as the queries.
  std::optional<std::int64_t> kv_heads = std::nullopt;
};

/// softmax(scale q k^T) v for each head. The heads lie side by side in the last axis, as a linear
/// layer gives them, and each has at most 512 elements. The result has the shape of `query`.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, std::int64_t heads,
                 const AttentionOptions& options = {});

/// The keys and values of the tokens so far, for generating. It is written in place, and its shapes
/// never change, so one plan serves every position. A compiled step captures it by reference.
class KeyValueCache {
 public:
  /// `width` is that of the keys.
  KeyValueCache(std::int64_t batch, std::int64_t capacity, std::int64_t width,
                Device device = Device::cpu());
  KeyValueCache(KeyValueCache&&) noexcept = default;
  KeyValueCache& operator=(KeyValueCache&&) noexcept = default;

  /// The tokens that it holds of each sequence.
  std::int64_t length() const { return length_; }
  std::int64_t capacity() const { return keys_.size(1); }
  /// int64: the positions of the next `count` tokens.
  Tensor positions(std::int64_t count) const;
  /// Forgets all but the first `length` tokens.
  void truncate(std::int64_t length = 0);

  /// Appends the keys and values of some new tokens, all [batch, tokens, width], and gives their
  /// `attention`. Each sees the cache up to itself. Of a mask it takes only `key_padding_mask`, as
  /// [batch, capacity]. It has no gradient: use it under NoGrad.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, std::int64_t heads,
                const AttentionOptions& options = {});

 private:
  Tensor keys_, values_;
  std::int64_t length_ = 0;
};

struct RotaryOptions {
  /// Integers, in the shape of x without its last axis, or [length]. Left out, they count from 0.
  Tensor positions = {};
  double base = 10'000;
  /// Turns neighbours together, as GPT-J does, and not the two halves of a head, as Llama does.
  bool interleaved = false;
};

/// Rotary position embedding (Su et al., 2021) of queries or keys [..., length, width].
Tensor rotary_embedding(const Tensor& x, std::int64_t heads, const RotaryOptions& options = {});

namespace nn {

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  /// The widths of the keys and the values. Left out, they are `embed_dim`.
  std::optional<std::int64_t> kdim = std::nullopt, vdim = std::nullopt;
  /// Padded batches are [batch, length, width] and not [length, batch, width].
  bool batch_first = false;
  bool quiet_softmax = false;
};

/// Attention with its input and output projections, and with PyTorch's results and parameter names.
/// It returns no attention weights, since it never has them all.
struct MultiheadAttention {
  Parameter in_proj_weight;  ///< [3 embed_dim, embed_dim]: for queries, keys and values.
  /// In place of `in_proj_weight`, where `kdim` or `vdim` differs from `embed_dim`.
  Parameter q_proj_weight, k_proj_weight, v_proj_weight;
  Parameter in_proj_bias;  ///< [3 embed_dim]
  Linear out_proj;
  std::int64_t num_heads = 1;
  MultiheadAttentionOptions options;
  REPRISE_FIELDS(in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias,
                 out_proj)

  MultiheadAttention() = default;
  MultiheadAttention(std::int64_t embed_dim, std::int64_t heads,
                     const MultiheadAttentionOptions& settings = {});

  /// Self-attention.
  Tensor operator()(const Tensor& x, const AttentionMask& mask = {}) const;
  /// Causal self-attention of new tokens, after those in the cache.
  Tensor operator()(const Tensor& x, KeyValueCache& cache) const;
  /// Cross-attention. Arguments that are the same tensor share one projection.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMask& mask = {}) const;
};

}  // namespace nn
}  // namespace reprise
