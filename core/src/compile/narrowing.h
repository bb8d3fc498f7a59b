// A GPU's plan stores tensors in bfloat16 wherever that changes no result.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// The launches, on the bfloat16 buffers that this adds to the trace. `rewritten` takes the new
/// ones.
std::vector<const Trace::Launch*> narrow_tensors(Trace& trace,
                                                 std::span<const Trace::Launch* const> launches,
                                                 std::deque<Trace::Launch>& rewritten);

}  // namespace reprise::detail
