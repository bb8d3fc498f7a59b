// The process's one Runtime, its lock, and the exit hook that fails on unexpected findings.
#include "runtime/runtime.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

namespace reprise::emulator {
namespace {

std::mutex runtime_mutex;

// Never destroyed: static objects of the program free device memory while the process exits.
Runtime& the_runtime() {
  static Runtime& runtime = *new Runtime;
  return runtime;
}

// Runs after the program's own static destructors. Work that nobody waited for is checked too.
[[gnu::destructor]] void fail_process_on_findings() {
  const LockedRuntime runtime;
  runtime->scheduler.run_all();
  if (runtime->log.unexpected_count() == 0) return;
  fmt::print(stderr, "emulator: failing because of {} unexpected finding(s), printed above.\n",
             runtime->log.unexpected_count());
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

void Runtime::synchronize(const VectorClock& point) {
  scheduler.synchronize(point);
  require_usable();
}

void Runtime::require_usable() const {
  require(machine.device_count > 0, cudaErrorNoDevice);
  require(scheduler.sticky_error() == cudaSuccess, scheduler.sticky_error());
}

LockedRuntime::LockedRuntime() : lock_(runtime_mutex), runtime_(the_runtime()) {}

}  // namespace reprise::emulator
