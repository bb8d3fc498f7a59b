// Runs part of an element-wise launch, for fused chains that go tile by tile.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "reprise/kernels/detail/elementwise.h"

namespace reprise::detail::cpu {

/// For y and then each x: where element `begin` is if the operand is not in its view, or else null.
using Substitutes = std::array<std::byte*, 1 + kMaxArguments>;

/// Computes elements [begin, end) of `layout` on this thread.
void run_range(const Elementwise& kernel, const ElementwiseLayout& layout, std::int64_t begin,
               std::int64_t end, const Substitutes& substitutes = {});

}  // namespace reprise::detail::cpu
