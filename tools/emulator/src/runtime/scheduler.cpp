// Runs queued tasks on demand, each with the list of past operations that it may race with.
#include "runtime/scheduler.h"

#include <algorithm>
#include <cfenv>
#include <span>
#include <utility>

namespace reprise::emulator {
namespace {

constexpr std::size_t kMaxPending = 1024;   // Like a driver's, a queue does not grow without end.
constexpr std::uint64_t kLaunchCost = 100;  // In instructions.
// Slow on purpose: code that repeats short work in order to time it then has little to repeat.
constexpr std::uint64_t kNanosecondsPerInstruction = 250;

// The device rounds to nearest and keeps subnormals, whatever mode the calling thread is in.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

cudaError_t error_for(FindingKind fault) {
  switch (fault) {
    case FindingKind::out_of_bounds: return cudaErrorIllegalAddress;
    case FindingKind::misaligned: return cudaErrorMisalignedAddress;
    case FindingKind::unsupported_instruction: return cudaErrorIllegalInstruction;
    default: return cudaErrorLaunchFailure;
  }
}

std::span<const std::byte> bytes_in(const Region& region, Extent addresses) {
  return {region.storage.data() + (addresses.offset - region.address), addresses.size};
}

}  // namespace

void VectorClock::advance(QueueId queue, std::size_t count) {
  if (queue >= size()) counts_.resize(queue + 1);
  counts_[queue] = std::max(counts_[queue], count);
}

void VectorClock::merge(const VectorClock& other) {
  for (QueueId queue = other.size(); queue-- > 0;) advance(queue, other[queue]);
}

bool VectorClock::includes(const VectorClock& other) const {
  for (QueueId queue = 0; queue < other.size(); ++queue) {
    if ((*this)[queue] < other[queue]) return false;
  }
  return true;
}

QueueId Scheduler::add_queue(int device) {
  // A retired queue is reused only once the host has waited for it, so that following its old work
  // adds no ordering.
  const auto spare = std::ranges::find_if(retired_, [&](QueueId id) {
    return queues_[id].device == device && host_.includes(queues_[id].end);
  });
  if (spare != retired_.end()) {
    const QueueId id = *spare;
    retired_.erase(spare);
    return id;
  }
  queues_.push_back({device});
  return queues_.size() - 1;
}

void Scheduler::submit(QueueId id, std::shared_ptr<const Work> work) {
  Queue& queue = queues_[id];
  queue.end.merge(host_);
  const Extent source = work->pinned_source;
  Task& task = queue.pending.emplace_back(Task{std::move(work), queue.end, {}, now_});
  queue.end.advance(id, queue.done.size() + queue.pending.size());
  if (const Region* region = memory_.find(source.offset, source.size)) {
    const auto bytes = bytes_in(*region, source);
    task.pinned_snapshot.assign(bytes.begin(), bytes.end());
  }
  if (queue.pending.size() > kMaxPending) run_next(queue);
}

VectorClock Scheduler::end_of_device(int device) const {
  VectorClock end;
  for (const Queue& queue : queues_) {
    if (queue.device == device) end.merge(queue.end);
  }
  return end;
}

void Scheduler::synchronize(const VectorClock& point) {
  run_until(point);
  host_.merge(point);
}

void Scheduler::run_all() {
  for (const Queue& queue : queues_) run_until(queue.end);
}

bool Scheduler::has_reached(const VectorClock& point) const {
  for (QueueId id = 0; id < point.size(); ++id) {
    if (queues_[id].done.size() < point[id]) return false;
  }
  return true;
}

std::uint64_t Scheduler::nanoseconds_at(const VectorClock& point) const {
  std::uint64_t latest = 0;
  for (QueueId id = 0; id < point.size(); ++id) {
    if (point[id] > 0) latest = std::max(latest, queues_[id].finish_nanoseconds[point[id] - 1]);
  }
  return latest;
}

void Scheduler::run_until(const VectorClock& point) {
  for (QueueId id = 0; id < point.size(); ++id) {
    while (queues_[id].done.size() < point[id]) run_next(queues_[id]);
  }
}

void Scheduler::run_next(Queue& queue) {
  const Task& task = queue.pending.front();
  const Work& work = *task.work;
  run_until(task.after);

  Operation operation(work.name, work.program, queue.device, memory_,
                      Ordering(now_, unordered_with(task)), log_);
  if (sticky_error_ == cudaSuccess && !skips_work_) {
    try {
      const DefaultFloatingPoint environment;
      check_pinned_source(task, operation);
      work.run(operation);
    } catch (const Fault& fault) {
      operation.report(fault.kind(), fault.what());
      sticky_error_ = error_for(fault.kind());
    }
  }

  const Time begin = std::exchange(now_, operation.ordering().now() + 1);
  nanoseconds_ += kNanosecondsPerInstruction * (kLaunchCost + operation.cost());
  queue.done.push_back({work.name, work.program, begin, now_});
  queue.finish_nanoseconds.push_back(nanoseconds_);
  queue.pending.pop_front();
}

UnorderedOperations Scheduler::unordered_with(const Task& task) const {
  UnorderedOperations unordered;
  for (QueueId id = 0; id < queues_.size(); ++id) {
    const auto rest = std::span(queues_[id].done).subspan(task.after[id]);
    if (!rest.empty()) unordered.push_back(rest);
  }
  return unordered;
}

// The host's own accesses cannot be watched, but their effect can.
void Scheduler::check_pinned_source(const Task& task, Operation& operation) {
  if (task.pinned_snapshot.empty()) return;
  const Extent source = task.work->pinned_source;
  const Region& region = memory_.at(source.offset, source.size);
  if (region.last_write < task.submitted &&
      !std::ranges::equal(bytes_in(region, source), task.pinned_snapshot)) {
    operation.report(FindingKind::missing_synchronization,
                     "the host changed the pinned source without waiting for the copy.");
  }
}

}  // namespace reprise::emulator
