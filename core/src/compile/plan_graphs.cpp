// Replays a plan on a GPU, as CUDA Graphs.
#include <algorithm>
#include <utility>

#include "compile/fault_order.h"
#include "compile/plan.h"
#include "reprise/kernels/detail/tuner.h"
#include "tensor/context.h"
#include "tensor/extent.h"

namespace reprise::detail {
namespace {

constexpr int kBranches = 4;
/// Enough for the rates of 8,000 parameters. More would take longer to launch than to wait for.
constexpr std::size_t kMostParcels = 32;

}  // namespace

Footprint Plan::footprint_of(const Step& step) {
  // These figures are roughly a large GPU's. They only decide which of the launches that are ready
  // goes first.
  constexpr double kLaunchSeconds = 2e-6;
  constexpr double kFlopsPerSecond = 1e14;
  constexpr double kBytesPerSecond = 2e12;
  const kernels::Cost cost = step.info.cost;
  Footprint footprint{
      .ranges = {{step.scratch, step.launch->prepared.scratch_bytes, true}},
      .seconds = kLaunchSeconds + std::max(static_cast<double>(cost.flops) / kFlopsPerSecond,
                                           static_cast<double>(cost.bytes) / kBytesPerSecond),
      .is_barrier = true};
  for (const Trace::Operand& operand : step.launch->operands) {
    if (operand.buffer == Trace::kNoBuffer) continue;
    const kernels::View& view = *operand.view;
    const bool is_written = operand.access != Access::read;
    footprint.ranges.push_back(
        {static_cast<const std::byte*>(view.address),
         extent_of(view.shape, view.strides).value_or(0) * size_of(view.dtype), is_written});
    if (is_written) footprint.is_barrier = false;
    add_fault_record(footprint, step.launch->kernel->name(), view, operand.access);
  }
  return footprint;
}

bool Plan::capture_segments() try {
  const auto runs_alone = [](const Step& step) {
    return step.is_loose || step.launch->kernel->is_exchange();
  };
  std::vector<Segment> segments;
  for (std::span<const Step> rest = steps_; !rest.empty();) {
    const std::size_t before = std::ranges::find_if(rest, runs_alone) - rest.begin();
    Segment segment{.steps = rest.first(std::max<std::size_t>(before, 1))};
    if (before > 0) {
      std::vector<Footprint> footprints;
      for (const Step& step : segment.steps) footprints.push_back(footprint_of(step));
      segment.graph.emplace(device().index(), arrange_in_branches(footprints, kBranches),
                            [&](std::size_t i, kernels::CudaStream& stream) {
                              run_steps(segment.steps.subspan(i, 1), stream, nullptr);
                            });
    }
    rest = rest.subspan(segment.steps.size());
    segments.push_back(std::move(segment));
  }
  segments_ = std::move(segments);
  return true;
} catch (const cuda::CandidateBanned&) {
  return false;
}

bool Plan::capture_timed_segments() try {
  for (Segment& segment : segments_) {
    if (!segment.graph || segment.timed) continue;
    while (segment.marks.size() <= segment.steps.size())
      segment.marks.emplace_back(device().index());
    segment.timed.emplace(device().index(), [&](kernels::CudaStream& stream) {
      segment.marks[0].record_in_graph(stream);
      for (std::size_t i = 0; i < segment.steps.size(); ++i) {
        run_steps(segment.steps.subspan(i, 1), stream, nullptr);
        segment.marks[i + 1].record_in_graph(stream);
      }
    });
  }
  return true;
} catch (const cuda::CandidateBanned&) {
  return false;
}

void Plan::launch_segment(const Segment& segment, Collector* collector, bool is_timed) {
  const auto& [steps, graph, marks, timed] = segment;
  if (is_timed && timed) {
    collector->finish_reading(marks.back());
    timed->launch();
    for (std::size_t i = 0; i < steps.size(); ++i) {
      collector->add_interval(steps[i].info, *steps[i].launch->kernel, marks[i], marks[i + 1]);
    }
    return;
  }
  graph ? graph->launch()
        : run_steps(steps, cuda::compute_stream(device().index()), is_timed ? collector : nullptr);
  if (collector == nullptr || is_timed) return;
  for (const Step& step : steps) {
    if (!step.is_loose) collector->count(step.info, device());
  }
}

void Plan::upload_live_values(const Bindings& bindings) {
  for (const int i : lives_) fill_live(bindings, i, live_values_.data() + offsets_[i]);
  const std::size_t bytes = live_values_.size();
  const std::size_t parcel =
      bytes <= kMostParcels * cuda::kMaxArgumentUpload ? cuda::kMaxArgumentUpload : bytes;
  for (std::size_t done = 0; done < bytes; done += parcel) {
    cuda::upload(device().index(), arena_ + done, &live_values_[done],
                 std::min(parcel, bytes - done));
  }
}

void Plan::run_on_gpu(const Bindings& bindings) {
  const int gpu = device().index();
  Collector* collector = context.active_collector();
  const bool is_timed = collector != nullptr && collector->samples_this_step();
  const bool is_captured =
      (!segments_.empty() || capture_segments()) && (!is_timed || capture_timed_segments());

  upload_live_values(bindings);
  for (const int i : moving_)
    cuda::copy(gpu, addresses_[i], address_in(bindings, i), trace_.buffers[i].bytes);
  if (is_captured) {
    for (const Segment& segment : segments_) launch_segment(segment, collector, is_timed);
  } else {
    run_steps(steps_, cuda::compute_stream(gpu), collector);
  }
  copy_out(bindings);
}

void Plan::copy_out(const Bindings& bindings) const {
  const auto copy = [&](int i, void* to) {
    const Trace::Buffer& buffer = trace_.buffers[i];
    if (buffer.bytes == 0 || (!buffer.is_written && buffer.origin != Origin::live)) return;
    cuda::copy(device().index(), to, addresses_[i], buffer.bytes);
  };
  for (const int i : kept_) copy(i, results_[i]->data);
  for (const int i : moving_) copy(i, address_in(bindings, i));
}

}  // namespace reprise::detail
