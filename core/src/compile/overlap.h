// Overlaps the exchange of gradients between ranks with the backward pass.
#pragma once

#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// The launches in an order that gives the same bits, in which each exchange that goes on after its
/// launch starts as soon as its operand can be ready. Exchanges keep their order, since another
/// rank may be running eagerly.
std::vector<const Trace::Launch*> start_exchanges_early(
    const Trace& trace, std::span<const Trace::Launch* const> launches);

}  // namespace reprise::detail
