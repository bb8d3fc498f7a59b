// Parallel loops on the CPU's thread pool.
#pragma once

#include <algorithm>
#include <cstdint>

#include "reprise/kernels/dims.h"

namespace reprise::detail {

using TaskFunction = void (*)(const void* closure, std::int64_t task);

void run_tasks(std::int64_t count, TaskFunction function, const void* closure);

/// Calls `body(task)` for each task in [0, count). Neighbouring tasks tend to share a thread.
template <class Body>
void parallel_tasks(std::int64_t count, const Body& body) {
  run_tasks(
      count,
      [](const void* closure, std::int64_t task) { (*static_cast<const Body*>(closure))(task); },
      &body);
}

}  // namespace reprise::detail

namespace reprise::kernels {

/// Calls `body(begin, end)` on the thread pool for consecutive ranges of `grain` items that cover
/// [0, count). The ranges do not depend on the number of threads, so neither need the result.
/// A call from inside a body, or while another thread has the pool, runs serially.
/// Outside a kernel's `run`, only the pool's own threads flush denormals.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  grain = std::clamp<std::int64_t>(grain, 1, std::max<std::int64_t>(count, 1));
  detail::parallel_tasks(detail::ceil_div(count, grain), [&](std::int64_t task) {
    body(task * grain, std::min(count, (task + 1) * grain));
  });
}

}  // namespace reprise::kernels
