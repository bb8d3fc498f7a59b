// Common-subexpression elimination.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// The launches without those that compute again what an earlier one has left in a temporary, as
/// each layer's check of the same offsets does. Their readers are rewritten, and kept in
/// `rewritten`.
std::vector<const Trace::Launch*> without_repeats(const Trace& trace,
                                                  std::span<const Trace::Launch* const> launches,
                                                  std::deque<Trace::Launch>& rewritten);

}  // namespace reprise::detail
