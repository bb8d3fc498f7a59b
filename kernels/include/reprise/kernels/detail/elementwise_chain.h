// Loop fusion: of element-wise kernels, and of those with a product or a sum.
#pragma once

#include <array>
#include <vector>

#include "reprise/kernels/detail/dropout_rule.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/gemm.h"
#include "reprise/kernels/detail/reduce.h"
#include "reprise/kernels/detail/several.h"

namespace reprise::detail {

/// Element-wise launches over the same number of elements, run together tile by tile.
///
/// Where one link reads what another writes, both see it as flat in their `ElementwiseLayout`, so
/// that element i of one is element i of the other. A value that only the chain reads lives in a
/// slot, which holds one tile of it, and its view has no memory.
struct ElementwiseChain {
  static constexpr const char* kName = "fused_elementwise";
  static constexpr int kSlots = 12;
  // On a GPU the slots are in 48 KB of shared memory, and the links in 4 KB of arguments.
  static constexpr int kSlotsOnGpu = 10;
  static constexpr int kLinksOnGpu = 14;
  static constexpr int kRankOnGpu = 4;  ///< Of a link's layout.
  static constexpr int kInMemory = -1;
  static constexpr int kSummed = -2;  ///< In place of a slot: the operand of a FusedSum's sum.
  static constexpr std::size_t kWidestInSlot = 4;  ///< Bytes of an element.

  struct Link {
    Elementwise kernel;
    std::array<int, 1 + kMaxArguments> slots;  ///< Of y, and then of each x.
    /// With a draw, the link is a `Dropout` from x[0] to y, and has no function.
    DropoutRule dropout;
    Activation activation = Activation::none;
    REPRISE_FIELDS(kernel, slots, dropout, activation)
  };

  std::vector<Link> links;
  std::int64_t bytes = 0;  ///< That memory sees: a tensor that several links touch counts once.
  REPRISE_FIELDS(links, bytes)

  Cost cost() const {
    return {.flops = links.empty() ? 0 : std::ssize(links) * links[0].kernel.y.numel(),
            .bytes = bytes};
  }
};

/// A product, and a chain over its result's elements that takes each part while it is in cache.
struct FusedGemm {
  static constexpr const char* kName = Gemm::kName;
  Gemm gemm;
  ElementwiseChain chain;  ///< It writes to none of the product's operands but c.
  REPRISE_FIELDS(gemm, chain)

  Cost cost() const {
    return {gemm.cost().flops + chain.cost().flops,
            gemm.cost().bytes + chain.bytes - gemm.c.bytes()};
  }
  std::vector<const In*> weights() const { return gemm.weights(); }
};

/// A chain, and the sum of one of its results, which takes each part while it is in cache. Among
/// `Several`, the chain may have no links, or the sum no operands.
struct FusedSum {
  static constexpr const char* kName = "fused_sum";
  ElementwiseChain chain;
  Sum sum;                  ///< Of floats. On the CPU, one for which `can_end_a_chain` holds.
  bool is_x_stored = true;  ///< If not, the chain has x as kSummed, and it needs no memory.
  REPRISE_FIELDS(chain, sum, is_x_stored)

  Cost cost() const { return {chain.cost().flops + sum.cost().flops, chain.bytes + sum.y.bytes()}; }
};

/// Whether the sum reads unbroken parts of x that fit a core's cache, and enough for all threads.
bool can_end_a_chain(const Sum& sum);

Prepared prepare(const ElementwiseChain& chain, CpuStream& stream);
void run(const ElementwiseChain& chain, CpuStream& stream);
Prepared prepare(const FusedGemm& kernel, CpuStream& stream);
inline void pack(const FusedGemm& kernel, float* to) { pack(kernel.gemm, to); }
void run(const FusedGemm& kernel, CpuStream& stream);
Prepared prepare(const FusedSum& kernel, CpuStream& stream);
void run(const FusedSum& kernel, CpuStream& stream);

void run(const ElementwiseChain& chain, CudaStream& stream);
Prepared prepare(const FusedSum& kernel, CudaStream& stream);
void run(const FusedSum& kernel, CudaStream& stream);
Prepared prepare(const Several<FusedSum>& kernel, CudaStream& stream);
void run(const Several<FusedSum>& kernel, CudaStream& stream);

}  // namespace reprise::detail
