// Times launches and steps by the host's clock, and adds everything up to a Profile.
#include "profile/collector.h"

#include <algorithm>
#include <cerrno>

#include "profile/range.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/detail/statistics.h"
#include "reprise/core/memory.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/probes.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail {
namespace {

constexpr std::size_t kMaxStalls = 64;
constexpr std::size_t kMaxCurves = 64;
constexpr std::size_t kMaxPrunedCells = 4096;

const char* name_of(Stall::Kind kind) {
  switch (kind) {
    case Stall::Kind::host_read: return "host read";
    case Stall::Kind::copy: return "copy";
    case Stall::Kind::synchronization: return "synchronization";
    default: return "plan miss";
  }
}

void add_to(Stall& total, const Stall& more) {
  total = {.kind = more.kind,
           .what = more.what,
           .calls = total.calls + more.calls,
           .seconds = total.seconds + more.seconds,
           .bytes = total.bytes + more.bytes};
}

/// Such as "y [8, 16], x [8, 4]".
class ShapeList final : public OperandVisitor {
 public:
  void on_view(FieldName name, kernels::View& view, Access /*access*/) override {
    constexpr int kMostShown = 4;
    if (!view.defined() || shown_++ >= kMostShown) return;
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name.text(), view.shape);
  }

  std::string text;

 private:
  int shown_ = 0;
};

}  // namespace

void Collector::Tally::add_time(double seconds) {
  timed_seconds += seconds;
  ++timed_calls;
  longest_seconds = std::max(longest_seconds, seconds);
}

void Collector::Tally::note_shapes(const LaunchInfo& info, const AnyKernel& kernel) {
  if (info.cost.flops + info.cost.bytes <= largest_cost) return;
  largest_cost = info.cost.flops + info.cost.bytes;
  ShapeList list;
  const_cast<AnyKernel&>(kernel).visit(list);  // The list only reads.
  shapes = std::move(list.text);
}

Collector::Tally& Collector::Tally::operator+=(const Tally& other) {
  calls += other.calls;
  timed_calls += other.timed_calls;
  timed_seconds += other.timed_seconds;
  flops += other.flops;
  bytes += other.bytes;
  repeated_bytes += other.repeated_bytes;
  longest_seconds = std::max(longest_seconds, other.longest_seconds);
  if (other.largest_cost > largest_cost) {
    largest_cost = other.largest_cost;
    shapes = other.shapes;
  }
  return *this;
}

double Collector::Tally::seconds() const {
  if (timed_calls == 0) return 0;
  return timed_seconds * static_cast<double>(calls) / static_cast<double>(timed_calls);
}

Collector::Collector(const ProfilerOptions& options) : options_(options) {
  steps_.reserve();
  spans_.reserve(options.timeline_spans);
}

Collector::Tally& Collector::add_call(const LaunchInfo& info, Device device) {
  const auto address = [](const char* name) { return reinterpret_cast<std::uintptr_t>(name); };
  const Key key{address(info.site.op), address(info.site.module), address(info.kernel),
                address(info.variant), info.site.backward};
  Row& row = rows_.try_emplace(key, info, Row{}).first->second.second;
  Tally& tally = is_warm() ? row.steady : row.warmup;
  ++tally.calls;
  tally.flops += static_cast<double>(info.cost.flops);
  tally.bytes += static_cast<double>(info.cost.bytes);
  tally.repeated_bytes += static_cast<double>(info.cost.repeated_bytes);
  if (device.is_cuda()) {
    device_ = device;
    busy_gpu_ = device.index();
  }
  return tally;
}

void Collector::add_span(const Span& span) noexcept {
  if (spans_.size() < options_.timeline_spans) return spans_.push_back(span);
  timeline_is_full_.store(true, std::memory_order_relaxed);
}

void Collector::time(const LaunchInfo& info, const AnyKernel& kernel, kernels::CpuStream& stream) {
  Tally& tally = add_call(info, Device::cpu());
  tally.note_shapes(info, kernel);
  const Range range(info.site.op);
  const double start = now();
  kernel.run_on(stream);
  const double seconds = now() - start;
  tally.add_time(seconds);
  add_span({category_of(info.site), info.site.op, info.site.module, start, seconds});
}

void Collector::watch(const std::shared_ptr<Cell>& cell) {
  if (cell == nullptr || form_of(*cell) == nullptr || pruned_cells_.size() >= kMaxPrunedCells)
    return;
  pruned_cells_[cell.get()] = cell;
}

void Collector::begin_step() {
  if (step_depth_++ > 0) return;
  cuda::push_range("step");
  step_was_replayed_ = false;
  step_start_ = now();
  if (is_warm() && device_.is_cuda()) step_began_.emplace(device_.index()).record();
}

void Collector::end_step() noexcept {
  if (--step_depth_ > 0) return;
  cuda::pop_range();
  bool is_pending = false;
  try {
    if (const std::optional<int> gpu = std::exchange(busy_gpu_, std::nullopt))
      is_pending = end_step_on_gpu(*gpu);
  } catch (const Error&) {
    return;  // The device has failed. Its next call will say so, and this step has no time.
  }
  const double end = now();
  const double loop_seconds = end - std::exchange(loop_start_, end);
  pause_marks_.clear();
  if (!is_warm()) {
    add_span({"step", "warm-up step", "", step_start_, end - step_start_});
    ++totals_.warmup_steps;
    totals_.warmup_seconds += end - step_start_;
    return;
  }
  if (!is_pending)
    add_step(totals_.warmup_steps + totals_.steps, step_start_, end - step_start_, loop_seconds);
  ++totals_.steps;
  totals_.replayed_steps += step_was_replayed_ ? 1 : 0;
}

void Collector::add_step(std::int64_t number, double start, double seconds, double loop_seconds) {
  loop_seconds = std::max(seconds, loop_seconds);
  add_span({"step", "step", "", start, seconds});
  steps_.add({number, seconds, loop_seconds});
  totals_.step_seconds += seconds;
  totals_.loop_seconds += loop_seconds;
}

// A loader pauses the profiler while the loop's thread makes a batch, and that time is a wait.
void Collector::begin_pause() {
  if (is_waiting_) return;
  pause_start_ = now();
  mark_pause_on_gpu();
}

void Collector::end_pause() {
  if (const std::optional<double> start = std::exchange(pause_start_, std::nullopt)) {
    const double seconds = now() - *start;
    add_span({"scope", "paused", "", *start, seconds});
    loop_start_ += seconds;
    mark_pause_on_gpu();
  }
}

void Collector::end_wait(double start, int workers) noexcept {
  is_waiting_ = false;
  const double seconds = now() - start;
  add_span({"stall", "loader wait", "", start, seconds});
  if (!is_warm()) return;
  LoaderProfile& loader = totals_.loader;
  ++loader.batches;
  loader.workers = workers;
  loader.wait_seconds += seconds;
  if (step_depth_ > 0) loader.wait_in_steps_seconds += seconds;
}

void Collector::add_scope(const char* name, double start) noexcept {
  add_span({"scope", name, name, start, now() - start});
}

void Collector::add_stall(Stall stall, double start) {
  stall.calls = 1;
  stall.seconds = now() - start;
  add_span({"stall", name_of(stall.kind), "", start, stall.seconds});
  if (stalls_.size() >= kMaxStalls && !stalls_.contains({is_warm(), stall.kind, stall.what})) {
    stall.what = kOtherStalls;
  }
  add_to(stalls_[{is_warm(), stall.kind, stall.what}], stall);
}

void Collector::add_point(std::string_view curve, double value) {
  auto found = curves_.find(curve);
  if (found == curves_.end()) {
    if (curves_.size() == kMaxCurves) {
      fail("Profiler::record: \"{}\" would be curve {}, and a profile holds {}. Reuse a name.",
           curve, kMaxCurves + 1, kMaxCurves);
    }
    found = curves_.try_emplace(std::string(curve)).first;
  }
  found->second.add({totals_.warmup_steps + totals_.steps, value});
}

void Collector::add_batch(double start) {
  if (timeline_is_full_) return;
  const BatchSpan span{std::this_thread::get_id(), start, now() - start};
  const std::scoped_lock lock(batches_mutex_);
  if (batch_spans_.size() < options_.timeline_spans) batch_spans_.push_back(span);
}

void Collector::add_batch_cost(double computing_seconds, double asleep_seconds) {
  const std::scoped_lock lock(batches_mutex_);
  ++costed_batches_;
  batches_computing_ += computing_seconds;
  batches_asleep_ += asleep_seconds;
}

std::vector<OpProfile> Collector::ops(bool has_steps) const {
  using Name = std::tuple<std::string, bool, std::string, std::string>;
  std::map<Name, Row> by_name;
  for (const auto& [key, entry] : rows_) {
    const auto& [info, row] = entry;
    std::string kernel = info.kernel;
    if (*info.variant != '\0') kernel += std::string("/") + info.variant;
    Row& merged = by_name[{info.site.op, info.site.backward, kernel, info.site.module}];
    (has_steps ? merged.warmup : merged.steady) += row.warmup;
    merged.steady += row.steady;
  }
  std::map<Name, OpProfile> ops;
  for (const auto& [name, row] : by_name) {
    ops[name] = {.op = std::get<0>(name),
                 .backward = std::get<1>(name),
                 .kernel = std::get<2>(name),
                 .module = std::get<3>(name),
                 .calls = row.steady.calls,
                 .timed_calls = row.steady.timed_calls,
                 .seconds = row.steady.seconds(),
                 .flops = row.steady.flops,
                 .bytes = row.steady.bytes,
                 .warmup_calls = row.warmup.calls,
                 .warmup_seconds = row.warmup.seconds(),
                 .repeated_bytes = row.steady.repeated_bytes,
                 .longest_seconds = row.steady.longest_seconds,
                 .shapes = row.steady.shapes};
  }
  return costliest_first(ops, &OpProfile::seconds);
}

std::vector<Stall> Collector::stalls(bool has_steps) const {
  std::map<std::pair<Stall::Kind, std::string>, Stall> merged;
  for (const auto& [key, stall] : stalls_) {
    if (std::get<bool>(key) || !has_steps) add_to(merged[{stall.kind, stall.what}], stall);
  }
  return costliest_first(merged, &Stall::seconds);
}

std::vector<SparseLayerProfile> Collector::sparse_layers() const {
  std::vector<SparseLayerProfile> layers;
  for (const auto& entry : pruned_cells_) {
    const std::shared_ptr<Cell> cell = entry.second.lock();
    if (cell == nullptr || !is_packed(*cell) || !cell->value.device().is_cpu()) continue;
    const std::optional<ConvGeometry> geometry = cell->use->seen().geometry;
    if (!geometry || geometry->in_plane() == 0) continue;
    layers.push_back(form_of(*cell)->assess(*geometry));
    layers.back().module = cell->module.load();
  }
  std::ranges::sort(layers, {}, &SparseLayerProfile::module);
  return layers;
}

std::vector<std::string> Collector::emptied_layers() const {
  std::vector<std::string> names;
  for (const auto& entry : pruned_cells_) {
    const std::shared_ptr<Cell> cell = entry.second.lock();
    if (cell == nullptr || form_of(*cell) == nullptr || !form_of(*cell)->is_empty()) continue;
    names.emplace_back(*cell->module == '\0' ? "an unnamed layer" : cell->module.load());
  }
  std::ranges::sort(names);
  return names;
}

Interference Collector::interference() const {
  const Interference& gpu = totals_.interference;
  const auto samples = static_cast<double>(std::max<std::int64_t>(gpu_samples_, 1));
  const system::Scheduling& first = first_scheduling_;
  const system::Scheduling last = system::read_scheduling();
  // A total can fall, as when the affinity mask changes.
  const auto growth = [](auto from, auto to) { return to > from ? to - from : 0; };
  Interference found{.seconds = now(),
                     .throttled_seconds = growth(first.throttled, last.throttled),
                     .busy_seconds = growth(first.busy, last.busy),
                     .others_seconds = growth(first.busy - first.own, last.busy - last.own),
                     .stolen_seconds = growth(first.stolen, last.stolen),
                     .major_faults = growth(first.major_faults, last.major_faults),
                     .swapped_bytes = last.swapped_bytes,
                     .gpu_other_processes = gpu.gpu_other_processes,
                     .gpu_clock_lost_to_power = gpu.gpu_clock_lost_to_power / samples,
                     .gpu_clock_lost_to_heat = gpu.gpu_clock_lost_to_heat / samples};
  for (const auto& [id, thread] : last.threads) {
    const auto before =
        first.threads.contains(id) ? first.threads.at(id) : system::Scheduling::Thread{};
    found.running_seconds += growth(before.running, thread.running);
    found.waiting_seconds += growth(before.waiting, thread.waiting);
  }
  return found;
}

std::vector<TimelineSpan> Collector::timeline() const {
  std::vector<TimelineSpan> timeline;
  timeline.reserve(spans_.size() + batch_spans_.size());
  for (const Span& span : spans_) {
    timeline.push_back({span.device.is_cpu() ? "loop" : to_string(span.device), span.category,
                        span.name, span.module, span.start, span.seconds});
  }
  std::map<std::thread::id, std::string> tracks{{thread_, "loop"}};
  for (const BatchSpan& span : batch_spans_) {
    const auto track = tracks.try_emplace(span.thread, fmt::format("loader {}", tracks.size()));
    timeline.push_back({track.first->second, "batch", "make batch", "", span.start, span.seconds});
  }
  std::ranges::stable_sort(timeline, {}, &TimelineSpan::start_seconds);
  return timeline;
}

Profile Collector::profile() {
  read_gpu_times(true);
  const bool has_steps = totals_.warmup_steps + totals_.steps > 0;
  Profile profile = totals_;
  profile.ops = ops(has_steps);
  profile.stalls = stalls(has_steps);
  profile.interference = interference();
  profile.sparse_layers = sparse_layers();
  profile.emptied_layers = emptied_layers();
  profile.name = program_invocation_short_name;
  for (const auto& [name, reason, times, is_banned] : cuda::dropped_candidates()) {
    profile.dropped_kernels.push_back({name, reason, times, is_banned});
  }
  profile.step_samples = steps_.items();
  std::vector<double> step_times;
  for (const StepSample& sample : steps_.items()) step_times.push_back(sample.seconds);
  profile.median_step_seconds = median(std::move(step_times), 0);
  for (const auto& [name, points] : curves_) profile.curves.push_back({name, points.items()});
  profile.peak_memory_bytes = memory_stats(device_).peak_in_use_bytes;
  profile.machine = machine(device_);

  const std::scoped_lock lock(batches_mutex_);
  profile.timeline = timeline();
  if (costed_batches_ > 0) {
    profile.loader.computing_seconds = batches_computing_ / static_cast<double>(costed_batches_);
    profile.loader.asleep_seconds = batches_asleep_ / static_cast<double>(costed_batches_);
  }
  return profile;
}

}  // namespace reprise::detail

std::string reprise::to_string(Stall::Kind kind) { return detail::name_of(kind); }
