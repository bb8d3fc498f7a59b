// Makes a compiled step's results safe to keep after the call.
#pragma once

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// A tensor that a step returned, as its caller gets it: a copy unless it `is_new`, since a later
/// call may overwrite it, and detached if a `backward` in the call that began at `start` has used
/// up its graph.
Tensor as_result(const Tensor& x, bool is_new, Tick start);

}  // namespace reprise::detail
