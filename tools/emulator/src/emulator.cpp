// Implements the test API of emulator.h on the process's emulated runtime.
#include <emulator/emulator.h>

#include <ostream>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "runtime/runtime.h"

namespace reprise::emulator {
namespace {

constexpr std::pair<std::string_view, std::int64_t CallCounts::*> kCounters[] = {
    {"kernel launches", &CallCounts::kernel_launches},
    {"graph launches", &CallCounts::graph_launches},
    {"vendor calls", &CallCounts::vendor_calls},
    {"allocations", &CallCounts::allocations},
    {"frees", &CallCounts::frees},
    {"synchronisations", &CallCounts::synchronizations},
    {"copies", &CallCounts::copies},
    {"memsets", &CallCounts::memsets},
    {"drains", &CallCounts::drains},
};

// Calls `change(runtime)` between the device work queued so far and any that follows.
template <class Change>
void between_work(Change change) {
  const LockedRuntime runtime;
  runtime->scheduler.run_all();
  change(*runtime);
}

void recover(Runtime& runtime) {
  runtime.scheduler.clear_sticky_error();
  this_thread().last_error = cudaSuccess;
}

// Brackets `body` and the device work that it queues, even if it throws.
template <class Enter, class Leave>
void observe(const std::function<void()>& body, Enter enter, Leave leave) {
  between_work(enter);
  try {
    body();
  } catch (...) {
    between_work(leave);
    throw;
  }
  between_work(leave);
}

}  // namespace

std::vector<Finding> findings_of(const std::function<void()>& body) {
  std::vector<Finding> findings;
  std::vector<Finding>* outer = nullptr;
  observe(
      body, [&](Runtime& runtime) { outer = runtime.log.redirect(&findings); },
      [&](Runtime& runtime) {
        runtime.log.redirect(outer);
        recover(runtime);
      });
  return findings;
}

std::vector<Finding> take_unexpected_findings() {
  std::vector<Finding> findings;
  between_work([&](Runtime& runtime) {
    findings = runtime.log.take_unexpected();
    recover(runtime);
  });
  return findings;
}

std::map<std::string, KernelStatistics> statistics_of(const std::function<void()>& body) {
  std::map<std::string, KernelStatistics> statistics;
  std::map<std::string, KernelStatistics>* outer = nullptr;
  observe(
      body, [&](Runtime& runtime) { outer = std::exchange(runtime.statistics, &statistics); },
      [&](Runtime& runtime) { runtime.statistics = outer; });
  return statistics;
}

std::vector<GraphOutline> graphs_of(const std::function<void()>& body) {
  std::vector<GraphOutline> graphs;
  const auto note_in = [](std::vector<GraphOutline>* list) {
    return [list](Runtime& runtime) {
      runtime.launched_graphs = list;
      runtime.scheduler.skip_work(list != nullptr);
    };
  };
  observe(body, note_in(&graphs), note_in(nullptr));
  return graphs;
}

CallCounts calls_of(const std::function<void()>& body) {
  const CallCounts before = LockedRuntime()->calls;
  body();
  CallCounts counts = LockedRuntime()->calls;
  for (const auto& [name, counter] : kCounters) counts.*counter -= before.*counter;
  return counts;
}

std::ostream& operator<<(std::ostream& out, const CallCounts& counts) {
  std::string_view separator;
  for (const auto& [name, counter] : kCounters) {
    out << std::exchange(separator, ", ") << counts.*counter << ' ' << name;
  }
  return out;
}

void mark_uninitialized(const void* device_pointer, std::size_t bytes) {
  if (bytes == 0) return;
  between_work([&](Runtime& runtime) {
    Region* const region = runtime.memory.find(address_of(device_pointer), bytes);
    if (region == nullptr || region->kind != MemoryKind::device) {
      throw std::invalid_argument("mark_uninitialized: the range is not in a device allocation.");
    }
    region->shadow.forget(address_of(device_pointer) - region->address, bytes);
  });
}

InjectFaults::InjectFaults(std::string_view text) : outer_(std::make_unique<Faults>(text)) {
  std::swap(LockedRuntime()->faults, *outer_);
}

InjectFaults::~InjectFaults() { LockedRuntime()->faults = std::move(*outer_); }

Machine machine() { return LockedRuntime()->machine; }

void set_machine(const Machine& machine) {
  model_of(machine.architecture);
  between_work([&](Runtime& runtime) { runtime.machine = machine; });
}

}  // namespace reprise::emulator
