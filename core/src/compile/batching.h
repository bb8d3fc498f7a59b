// Horizontal fusion, for plans on a GPU, where a small launch costs more than its work.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// The launches in an order that gives the same bits, with small ones that are independent of each
/// other as one launch. The new launches are kept in `batches`.
std::vector<const Trace::Launch*> batch_small_launches(
    const Trace& trace, std::span<const Trace::Launch* const> launches,
    std::deque<Trace::Launch>& batches);

}  // namespace reprise::detail
