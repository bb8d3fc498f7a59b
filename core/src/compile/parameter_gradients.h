// Rewrites of how a GPU's plan makes the parameters' gradients and brings them to the update. The
// new launches are kept in `rewritten`.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// A filter's gradient is channels-last, and its weight is not. Where only the update reads the
/// transposed copy, it reads the original.
std::vector<const Trace::Launch*> update_from_filters(
    const Trace& trace, std::span<const Trace::Launch* const> launches,
    std::deque<Trace::Launch>& rewritten);

/// Where a product has no epilogue for a bias's gradient, that becomes a sum which can be batched.
std::vector<const Trace::Launch*> split_off_row_sums(const Trace& trace,
                                                     std::span<const Trace::Launch* const> launches,
                                                     std::deque<Trace::Launch>& rewritten);

}  // namespace reprise::detail
