// Turns constants that change between calls into inputs of a plan, so that one plan serves all
// their values.
#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "compile/trace.h"

namespace reprise::detail {

/// A constant of an element-wise launch that a plan reads from memory, since it keeps changing.
struct LiveNumber {
  /// Writes the constant's value in one call, in the type that the function takes.
  void write(const Bindings& bindings, std::byte* to) const;

  Trace::Number number;
  DType stored_as;
};

/// Replaces each element-wise launch that has varying constants by one in `rewritten`, whose
/// arguments there are broadcast scalars. Each number returned has a live buffer added to the
/// trace.
std::vector<LiveNumber> make_numbers_live(Trace& trace, std::span<const Trace::Launch*> launches,
                                          std::deque<Trace::Launch>& rewritten);

}  // namespace reprise::detail
