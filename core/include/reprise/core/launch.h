// Kernel dispatch: the one way from an op to a device.
#pragma once

#include <utility>

#include "reprise/core/detail/any_kernel.h"
#include "reprise/kernels/kernel.h"

namespace reprise {

/// Runs a kernel (see kernels/kernel.h) on the device of its operands. Every op ends here, which is
/// how `compile` records it and the profiler times it. `op` is a string literal.
///
///   launch("square", Square{.y = y, .x = x});
///
/// The kernel's views own nothing: keep their tensors alive until `launch` returns.
template <class Kernel>
void launch(const char* op, Kernel kernel) {
  detail::KernelOf<Kernel> erased(std::move(kernel));
  detail::submit(op, erased);
}

}  // namespace reprise
