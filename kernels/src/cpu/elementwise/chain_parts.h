// Parts of a chain and of a dropout, on this thread, for the kernels that are fused with them.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/elementwise_chain.h"

namespace reprise::detail::cpu {

/// Runs of `columns` elements, `stride` apart.
struct ChainPart {
  std::int64_t first, rows = 1, columns, stride = 0;
  float* summed = nullptr;  ///< Receives what the chain has as kSummed. The part is then one run.
};

/// `state` is from the chain's `prepare`.
void run_part(const ElementwiseChain& chain, const void* state, ChainPart part);

/// The dropout of elements [begin, end), which lie from y and from x on.
void drop_range(float* y, const float* x, const DropoutRule& rule, Activation activation,
                std::int64_t begin, std::int64_t end);

}  // namespace reprise::detail::cpu
