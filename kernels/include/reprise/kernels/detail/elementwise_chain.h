// Loop fusion of element-wise kernels on the CPU.
#pragma once

#include <array>
#include <vector>

#include "reprise/kernels/detail/elementwise.h"

namespace reprise::detail {

/// Element-wise launches over the same number of elements, run together tile by tile on the CPU.
///
/// Where one link reads what another writes, both see it as flat in their `ElementwiseLayout`, so
/// that element i of one is element i of the other. A value that only the chain reads lives in a
/// slot, which holds one tile of it, and its view has no memory.
struct ElementwiseChain {
  static constexpr const char* kName = "fused_elementwise";
  static constexpr int kSlots = 12;
  static constexpr int kInMemory = -1;
  static constexpr std::size_t kWidestInSlot = 4;  ///< Bytes of an element.

  struct Link {
    Elementwise kernel;
    std::array<int, 1 + kMaxArguments> slots;  ///< Of y, and then of each x.
    REPRISE_FIELDS(kernel, slots)
  };

  std::vector<Link> links;
  std::int64_t bytes = 0;  ///< That memory sees: a tensor that several links touch counts once.
  REPRISE_FIELDS(links, bytes)

  Cost cost() const {
    return {.flops = std::ssize(links) * links[0].kernel.y.numel(), .bytes = bytes};
  }
};

kernels::Prepared prepare(const ElementwiseChain& chain, CpuStream& stream);
void run(const ElementwiseChain& chain, CpuStream& stream);

}  // namespace reprise::detail
