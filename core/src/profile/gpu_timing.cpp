// The part of the collector that times a GPU. It queues events and reads them once they have
// happened, so that the host can run ahead as it does without a profiler.
#include <algorithm>
#include <utility>

#include "profile/collector.h"
#include "profile/range.h"
#include "reprise/kernels/detail/probes.h"

namespace reprise::detail {
namespace {

constexpr std::size_t kMostPendingIntervals = 8192;
constexpr std::size_t kMostPendingSteps = 256;
constexpr std::int64_t kReplaysPerSample = 16;

cuda::Event recorded_on(int device) {
  cuda::Event event(device);
  event.record();
  return event;
}

}  // namespace

void Collector::time(const LaunchInfo& info, const AnyKernel& kernel, kernels::CudaStream& stream) {
  set_anchor(stream.device);
  const Range range(info.site.op);
  const cuda::Event start = recorded_on(stream.device);
  kernel.run_on(stream);
  add_interval(info, kernel, start, recorded_on(stream.device));
}

void Collector::count(const LaunchInfo& info, Device device) { add_call(info, device); }

bool Collector::samples_this_step() const {
  return is_warm() && totals_.steps % kReplaysPerSample == 0;
}

void Collector::finish_reading(const cuda::Event& last) {
  set_anchor(last.device());
  const auto found = std::ranges::find(intervals_, last, &Interval::stop);
  if (found == intervals_.end()) return;
  for (auto left = found - intervals_.begin(); left >= 0; --left) read_interval();
}

void Collector::add_interval(const LaunchInfo& info, const AnyKernel& kernel,
                             const cuda::Event& start, const cuda::Event& stop) {
  Tally& tally = add_call(info, Device::cuda(stop.device()));
  tally.note_shapes(info, kernel);
  intervals_.push_back({start, stop, &tally, info.site});
  if (intervals_.size() > kMostPendingIntervals) read_interval();
}

void Collector::mark_pause_on_gpu() noexcept try {
  if (device_.is_cuda() && pause_marks_.size() < kMostPendingIntervals)
    pause_marks_.push_back(recorded_on(device_.index()));
} catch (const Error&) {
  pause_marks_.clear();  // The device has failed, and its next call will say so.
}

void Collector::set_anchor(int device) {
  if (anchor_ && anchor_->event.device() == device) return;
  read_gpu_times(true);
  const cuda::Event event = recorded_on(device);
  event.seconds_since(event);
  anchor_.emplace(Anchor{event, now()});
}

void Collector::read_interval() {
  const Interval interval = intervals_.front();
  intervals_.pop_front();
  const double seconds = interval.stop.seconds_since(interval.start);
  interval.tally->add_time(seconds);
  if (timeline_is_full_ || !anchor_) return;
  add_span({category_of(interval.site), interval.site.op, interval.site.module,
            anchor_->time + interval.start.seconds_since(anchor_->event), seconds,
            Device::cuda(interval.stop.device())});
}

void Collector::read_step() {
  const PendingStep step = std::move(pending_steps_.front());
  pending_steps_.pop_front();
  double loop_seconds = step.stop.seconds_since(last_step_ended_.value_or(step.start));
  for (std::size_t i = 1; i < step.pauses.size(); i += 2)
    loop_seconds -= step.pauses[i].seconds_since(step.pauses[i - 1]);
  add_step(step.number, step.host_start, step.stop.seconds_since(step.start), loop_seconds);
  last_step_ended_ = step.stop;
}

void Collector::read_gpu_times(bool all) {
  while (!intervals_.empty() && (all || intervals_.front().stop.has_happened())) read_interval();
  while (!pending_steps_.empty() && (all || pending_steps_.size() > kMostPendingSteps ||
                                     pending_steps_.front().stop.has_happened())) {
    read_step();
  }
}

bool Collector::end_step_on_gpu(int gpu) {
  const std::optional<cuda::Event> start = std::exchange(step_began_, std::nullopt);
  const cuda::Event stop = recorded_on(gpu);
  sample_gpu(gpu);  // While it still works.
  if (!start || start->device() != gpu) {
    // Waits by an event: `synchronize` would also take an index fault, which is the next host
    // read's.
    stop.seconds_since(stop);
    read_gpu_times(true);
    last_step_ended_ = stop;
    return false;
  }
  pending_steps_.push_back(
      {*start, stop, totals_.warmup_steps + totals_.steps, step_start_, std::move(pause_marks_)});
  read_gpu_times(false);
  return true;
}

void Collector::sample_gpu(int device) {
  constexpr double kSecondsBetween = 0.25;
  if (now() < next_gpu_sample_) return;
  next_gpu_sample_ = now() + kSecondsBetween;
  const std::optional<cuda::GpuStatus> status = cuda::read_gpu_status(device);
  if (!status) return;
  ++gpu_samples_;
  Interference& sums = totals_.interference;
  // By count, since a container sees other process ids than NVML does.
  sums.gpu_other_processes = std::max(sums.gpu_other_processes, status->processes - 1);
  sums.gpu_clock_lost_to_power += status->clock_lost_to_power;
  sums.gpu_clock_lost_to_heat += status->clock_lost_to_heat;
}

}  // namespace reprise::detail
