// Multi-head attention and its gradient. As in FlashAttention, neither stores the matrix of scores:
// the gradient computes it again, a tile at a time, from two numbers for each query and head.
#pragma once

#include <cstdint>
#include <limits>

#include "reprise/kernels/detail/dropout_rule.h"
#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

inline constexpr std::int64_t kMaxHeadSize = 512;

/// What both passes read. q, k and v are float32 [rows, heads * head size], with dense rows at any
/// distance. Their rows are cut into `sequences` runs: by the offsets, or else into equal ones.
struct AttentionOperands {
  In q, k, v;
  /// Both or neither: contiguous int32 or int64 [sequences + 1], from 0 upwards. Rows beyond the
  /// last offset are not read, and their results are 0. A bad offset is an IndexFault, and then
  /// that goes for all rows. A GPU takes the results of `CheckOffsets` in their place.
  In query_offsets, key_offsets;
  In key_padding;  ///< Optional; contiguous bool [rows of k]. A key that it marks is not read.
  In bias;         ///< Optional; float32 [sequences, heads, queries, keys], with any strides.
  std::int64_t sequences = 0, heads = 1;
  float scale = 1;
  bool causal = false;  ///< Query i sees the keys up to i.
  bool quiet = false;   ///< The softmax has one more term, exp(0), whose value is 0.
  DropoutRule dropout;  ///< On the weights. See `weight_block`.
  Precision precision = Precision::fp32;
  REPRISE_FIELDS(q, k, v, query_offsets, key_offsets, key_padding, bias, sequences, heads, scale,
                 causal, quiet, dropout, precision)

  std::int64_t head_size() const { return q.shape[1] / heads; }
  /// The FLOPs of one product of queries by keys, if the sequences are equally long. Otherwise
  /// there are more.
  std::int64_t product_flops() const {
    return sequences == 0 ? 0 : (causal ? 1 : 2) * q.numel() * (k.shape[0] / sequences);
  }
  std::int64_t bytes() const { return bytes_of(q, k, v, key_padding, bias); }

  /// q, k, v and `others`, where products round them and all rows divide into aligned fours.
  Narrowables narrowable_with(Narrowables others) const {
    if (!narrows_activations(precision, q.device) || head_size() % 4 != 0) return {};
    for (const In* factor : {&q, &k, &v}) others.push_back({factor, Rounding::in_registers});
    std::erase_if(others, [](const Narrowable& each) {
      const auto address = reinterpret_cast<std::uintptr_t>(each.view->address);
      return each.view->strides[0] % 4 != 0 || address % (4 * size_of(each.view->dtype)) != 0;
    });
    return others;
  }
};

/// The offsets as a GPU's attention reads them. A launch of its own, so that a plan keeps only one.
struct CheckOffsets {
  static constexpr const char* kName = "check_offsets";
  /// int64 [sequences + 2], ending with the number of rows. If any offset is bad, the others are 0.
  Out checked_queries, checked_keys;
  In queries, keys;
  std::int64_t query_rows = 0, key_rows = 0;
  REPRISE_FIELDS(checked_queries, checked_keys, queries, keys, query_rows, key_rows)

  Cost cost() const { return {.bytes = bytes_of(checked_queries, checked_keys, queries, keys)}; }
};

/// The run of queries whose Philox blocks, for successive keys, follow each other.
inline constexpr int kDrawnQueries = 64;

/// The Philox block in which half-word `query % 8` decides whether a weight is dropped. Queries and
/// keys count from the start of their sequence, so packing a batch changes no decision.
REPRISE_HOST_DEVICE std::uint64_t weight_block(std::uint64_t sequence_and_head, std::uint64_t query,
                                               std::uint64_t key) {
  return (sequence_and_head << 40) + (query / kDrawnQueries << 23) + (key << 3) +
         query % kDrawnQueries / 8;
}

/// The peak before any key. It is finite, so that a score of minus infinity gives 0 and not NaN.
REPRISE_HOST_DEVICE float first_peak(bool quiet) {
  return quiet ? 0 : std::numeric_limits<float>::lowest();
}

/// y = dropout(softmax(scale q k^T + bias)) v, for each sequence and head. A query that sees no key
/// gives 0.
struct Attention {
  static constexpr const char* kName = "attention";
  Out y;  ///< Contiguous, of q's shape.
  /// Contiguous [heads, rows of q]. A weight is exp(score - peak) * share.
  Out peak, share;
  AttentionOperands in;
  REPRISE_FIELDS(y, peak, share, in)

  Narrowables narrowable() const { return in.narrowable_with({{&y}}); }
  Cost cost() const {
    return {.flops = 2 * in.product_flops(), .bytes = in.bytes() + bytes_of(y, peak, share)};
  }
};

struct AttentionGradient {
  static constexpr const char* kName = "attention_gradient";
  Out dq, dk, dv;  ///< With dense rows at any distance.
  Out dbias;       ///< Optional; contiguous.
  In dy;           ///< Contiguous.
  In y, peak, share;
  AttentionOperands in;
  REPRISE_FIELDS(dq, dk, dv, dbias, dy, y, peak, share, in)

  Narrowables narrowable() const {
    constexpr Rounding kRounded = Rounding::in_registers;
    return in.narrowable_with({{&dq}, {&dk}, {&dv}, {&dy, kRounded}, {&y, kRounded}});
  }
  Cost cost() const {
    return {.flops = 5 * in.product_flops(),
            .bytes = in.bytes() + bytes_of(dq, dk, dv, dbias, dy, y, peak, share)};
  }
};

void run(const CheckOffsets& kernel, CudaStream& stream);
Prepared prepare(const Attention& kernel, CudaStream& stream);
void run(const Attention& kernel, CpuStream& stream);
void run(const Attention& kernel, CudaStream& stream);
Prepared prepare(const AttentionGradient& kernel, CudaStream& stream);
void run(const AttentionGradient& kernel, CpuStream& stream);
void run(const AttentionGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
