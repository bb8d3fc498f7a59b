// Data dependences between a trace's launches, which decide the orders that give the same bits.
#pragma once

#include "compile/trace.h"

namespace reprise::detail {

/// Whether the two may touch the same bytes, and one of them writes those. A launch that writes
/// no operand has some other effect, and conflicts with all.
bool conflict(const Trace& trace, const Trace::Launch& a, const Trace::Launch& b);

/// Whether the launch may change what `operand` holds.
bool overwrites(const Trace& trace, const Trace::Launch& launch, const Trace::Operand& operand);

}  // namespace reprise::detail
