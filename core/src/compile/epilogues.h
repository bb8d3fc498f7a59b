// Fusion of a launch into the kernel that feeds it.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// The launches of a trace, in which those that a neighbour's kernel can do too, with the same
/// bits, are part of that neighbour. The new launches are kept in `fused`.
std::vector<const Trace::Launch*> fuse_epilogues(const Trace& trace,
                                                 std::span<const Trace::Launch* const> launches,
                                                 std::deque<Trace::Launch>& fused);

}  // namespace reprise::detail
