// The parts of `launch` that a compiled step does at other times than an eager one.
#pragma once

#include "reprise/core/detail/access.h"
#include "reprise/core/detail/any_kernel.h"
#include "tensor/context.h"
#include "tensor/launch_site.h"

namespace reprise::detail {

[[noreturn]] void fail_overwritten(const kernels::View& view);

/// Keeps track of who wrote what when, and throws if a gradient reads what has been overwritten.
inline void note_access(const kernels::View& view, Access access) {
  Storage& storage = *view.storage;
  Storage& memory = storage.owner.get() != nullptr ? *storage.owner.get() : storage;
  const Node* node = context.backward_node;
  if (access != Access::write && node != nullptr && memory.created < node->tick &&
      (storage.written.load(std::memory_order_relaxed) > node->tick ||
       memory.written.load(std::memory_order_relaxed) > node->tick)) {
    fail_overwritten(view);
  }
  if (access != Access::read) memory.written.store(current_tick(), std::memory_order_relaxed);
}

/// Prepares and runs a kernel whose operands have been checked.
kernels::Prepared execute(const LaunchSite& site, const AnyKernel& kernel, Device device);

}  // namespace reprise::detail
