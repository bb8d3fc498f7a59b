// Kernel fusion of element-wise launches, on both devices.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// The launches of a trace in an order that gives the same bits, with chains of element-wise
/// ones, and the product before or the sum after them, as one launch each. The fused launches are
/// kept in `chains`. They list no operand for a temporary that only they touch, which therefore
/// needs no memory.
std::vector<const Trace::Launch*> fuse_elementwise(const Trace& trace,
                                                   std::span<const Trace::Launch* const> launches,
                                                   std::deque<Trace::Launch>& chains);

}  // namespace reprise::detail
