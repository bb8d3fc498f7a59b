// Lazy execution of device work, with vector clocks that track happens-before between queues.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "device/findings.h"
#include "device/memory.h"
#include "device/operation.h"

namespace reprise::emulator {

/// Something for a device to do. A graph does it again on each launch.
struct Work {
  std::string_view name;  ///< Must outlive the process's device work.
  std::function<void(Operation&)> run;
  const Program* program = nullptr;
  Extent pinned_source = {};  ///< Memory that the host must leave alone until the work is done.
};

using QueueId = std::size_t;

/// A point in the device's work: for each queue, how many of its tasks come before it.
class VectorClock {
 public:
  std::size_t operator[](QueueId queue) const { return queue < size() ? counts_[queue] : 0; }
  std::size_t size() const { return counts_.size(); }

  void advance(QueueId queue, std::size_t count);
  void merge(const VectorClock& other);
  bool includes(const VectorClock& other) const;

 private:
  std::vector<std::size_t> counts_;
};

/// Runs the work of in-order queues as late as CUDA allows: only when the host waits for it or for
/// something that depends on it. Each task knows what is guaranteed to precede it, so a missing
/// dependency is found whichever order the tasks happen to run in.
class Scheduler {
 public:
  Scheduler(AddressSpace& memory, FindingLog& log) : memory_(memory), log_(log) {}

  QueueId add_queue(int device);
  /// Frees a queue for reuse, since every vector clock is as long as the list of queues. Its
  /// pending work goes on.
  void retire_queue(QueueId queue) { retired_.push_back(queue); }
  void submit(QueueId queue, std::shared_ptr<const Work> work);

  /// The point that follows everything submitted to a queue so far.
  const VectorClock& end_of(QueueId queue) const { return queues_[queue].end; }
  VectorClock end_of_device(int device) const;

  /// Orders the queue's later work after a point.
  void wait(QueueId queue, const VectorClock& point) { queues_[queue].end.merge(point); }

  /// The host waits for a point, so that everything submitted afterwards follows it.
  void synchronize(const VectorClock& point);

  /// Runs all work without ordering anything, as if the device had just been fast.
  void run_all();

  /// While this is on, work counts as done without being run.
  void skip_work(bool skips) { skips_work_ = skips; }

  bool has_reached(const VectorClock& point) const;

  /// When a point was reached, on a made-up clock that counts work done.
  std::uint64_t nanoseconds_at(const VectorClock& point) const;

  /// Once work has faulted, no more is run.
  cudaError_t sticky_error() const { return sticky_error_; }
  void clear_sticky_error() { sticky_error_ = cudaSuccess; }

 private:
  struct Task {
    std::shared_ptr<const Work> work;
    VectorClock after;
    std::vector<std::byte> pinned_snapshot;
    Time submitted;
  };

  struct Queue {
    int device;
    VectorClock end = {};
    std::deque<Task> pending = {};
    std::vector<PastOperation> done = {};
    std::vector<std::uint64_t> finish_nanoseconds = {};
  };

  void run_until(const VectorClock& point);
  void run_next(Queue& queue);
  UnorderedOperations unordered_with(const Task& task) const;
  void check_pinned_source(const Task& task, Operation& operation);

  AddressSpace& memory_;
  FindingLog& log_;
  std::vector<Queue> queues_;
  std::vector<QueueId> retired_;
  VectorClock host_;
  Time now_ = 1;
  std::uint64_t nanoseconds_ = 0;
  cudaError_t sticky_error_ = cudaSuccess;
  bool skips_work_ = false;
};

}  // namespace reprise::emulator
