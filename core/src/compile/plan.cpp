#include "compile/plan.h"

#include <algorithm>
#include <ranges>

#include "allocator.h"
#include "compile/arena_layout.h"
#include "compile/fault_order.h"
#include "compile/fusion.h"
#include "compile/tensor_visitor.h"
#include "context.h"
#include "extent.h"
#include "group/exchange.h"
#include "reprise/kernels/detail/cpu_runtime.h"

namespace reprise::detail {
namespace {

using Origin = Trace::Origin;

constexpr std::size_t kLiveAlignment = 16;

constexpr int kBranches = 4;
// Memory that is used again ties its next user to its last, and so two branches together. On a GPU
// a block is therefore held while steps that could run beside its users come, for up to this many.
constexpr int kMostStepsHeld = 24;
/// The users of a larger block fill the GPU by themselves.
constexpr std::size_t kLargestHeld = 32 << 20;

std::size_t aligned(std::size_t bytes, std::size_t alignment = kBufferAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

bool contains(const std::vector<int>& list, int value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

}  // namespace

Plan::Plan(Trace trace)
    : trace_(std::move(trace)),
      offsets_(trace_.buffers.size()),
      addresses_(trace_.buffers.size()),
      results_(trace_.buffers.size()) {
  for (const Trace::Result& result : trace_.results) {
    if (result.buffer != Trace::kNoBuffer && !contains(result_buffers_, result.buffer)) {
      result_buffers_.push_back(result.buffer);
    }
  }
  for (const Trace::Buffer& buffer : trace_.buffers) {
    if (buffer.origin == Origin::captured && buffer.is_written) {
      written_.push_back(buffer.storage.get());
    }
  }
  std::vector<const Trace::Launch*> launches = live_launches();
  dropped_count_ = std::ssize(trace_.launches) - std::ssize(launches);
  if (device().is_cpu()) launches = fuse_elementwise(trace_, launches, chains_);
  for (const Trace::Launch* launch : launches) {
    const AnyKernel& kernel = *launch->kernel;
    steps_.push_back(
        {launch, {launch->site, kernel.name(), launch->prepared.variant, kernel.work()}});
  }
  lay_out_buffers();
}

/// A launch lives if something later needs what it writes. One that writes nothing at all must be
/// there for an effect that the plan cannot see.
std::vector<const Trace::Launch*> Plan::live_launches() const {
  std::vector<const Trace::Launch*> live;
  std::vector<bool> is_needed(trace_.buffers.size());
  for (const int buffer : result_buffers_) is_needed[buffer] = true;
  for (const Trace::Launch& launch : std::views::reverse(trace_.launches)) {
    bool writes_any = false;
    bool writes_needed = false;
    for (const Trace::Operand& operand : launch.operands) {
      if (operand.buffer == Trace::kNoBuffer || operand.access == Access::read) continue;
      writes_any = true;
      writes_needed = writes_needed || is_needed[operand.buffer] ||
                      trace_.buffers[operand.buffer].origin == Origin::captured;
    }
    if (writes_any && !writes_needed && !is_exchange(*launch.kernel)) continue;
    for (const Trace::Operand& operand : launch.operands) {
      if (operand.buffer != Trace::kNoBuffer && operand.access != Access::write) {
        is_needed[operand.buffer] = true;
      }
    }
    live.push_back(&launch);
  }
  std::ranges::reverse(live);
  return live;
}

/// Empty on the CPU, where one step runs at a time.
std::vector<int> Plan::last_concurrent_steps() const {
  if (device().is_cpu()) return {};
  const std::vector<std::byte> stand_ins(trace_.buffers.size());  // No buffer has its place yet.
  std::vector<Footprint> footprints(steps_.size());
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    for (const Trace::Operand& operand : steps_[i].launch->operands) {
      if (operand.buffer == Trace::kNoBuffer) continue;
      footprints[i].ranges.push_back(
          {&stand_ins[operand.buffer], 1, operand.access != Access::read});
    }
  }
  return last_concurrent(footprints, kMostStepsHeld);
}

void Plan::lay_out_buffers() {
  std::size_t live_bytes = 0;
  for (const Trace::Live& live : trace_.lives) {
    offsets_[live.buffer] = live_bytes;
    live_bytes += aligned(trace_.buffers[live.buffer].bytes, kLiveAlignment);
  }
  live_values_.resize(live_bytes);

  // A block for each buffer, empty unless it lives in the arena, and then one for each scratch.
  const auto step_count = static_cast<int>(steps_.size());
  std::vector<Lifetime> blocks(trace_.buffers.size(), {.first = step_count});
  const std::vector<int> concurrent = last_concurrent_steps();
  const auto last_use = [&](int step, std::size_t bytes) {
    return concurrent.empty() || bytes > kLargestHeld ? step : concurrent[step];
  };
  for (int step = 0; step < step_count; ++step) {
    for (const Trace::Operand& operand : steps_[step].launch->operands) {
      if (operand.buffer == Trace::kNoBuffer) continue;
      const Trace::Buffer& buffer = trace_.buffers[operand.buffer];
      const bool is_argument = buffer.origin == Origin::argument;
      const bool is_result = contains(result_buffers_, operand.buffer);
      if (is_argument && !contains(argument_buffers_, operand.buffer)) {
        argument_buffers_.push_back(operand.buffer);
      }
      if ((is_argument || is_result) && device().is_cpu()) {
        moving_operands_.push_back(&operand);
      } else if (is_argument || buffer.origin == Origin::temporary) {
        Lifetime& block = blocks[operand.buffer];
        block = {
            .bytes = aligned(buffer.misalignment + buffer.bytes),
            .first = is_argument ? 0 : std::min(block.first, step),
            .last = is_result ? step_count : std::max(block.last, last_use(step, buffer.bytes))};
      }
    }
    const std::size_t scratch_bytes = steps_[step].launch->prepared.scratch_bytes;
    blocks.push_back({aligned(scratch_bytes), step, last_use(step, scratch_bytes)});
  }

  const ArenaLayout layout = lay_out_arena(blocks);
  const std::size_t start = aligned(live_bytes);
  for (std::size_t i = 0; i < trace_.buffers.size(); ++i) {
    if (trace_.buffers[i].origin == Origin::live) continue;
    offsets_[i] = start + layout.offsets[i] + trace_.buffers[i].misalignment;
  }
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].scratch_offset = start + layout.offsets[trace_.buffers.size() + i];
  }
  arena_bytes_ = start + std::max(allocates_exactly() ? 0 : layout.bytes, kBufferAlignment);
}

bool Plan::writes(const Storage* storage) const {
  return std::find(written_.begin(), written_.end(), storage) != written_.end();
}

void Plan::bind(std::byte* arena) {
  arena_ = nullptr;  // So that a call after one that ran out of memory here binds again.
  segments_.clear();
  for (std::size_t i = 0; i < trace_.buffers.size(); ++i) {
    const Storage* held = trace_.buffers[i].storage.get();
    addresses_[i] = held != nullptr ? held->data : arena + offsets_[i];
  }
  for (Step& step : steps_) step.scratch = arena + step.scratch_offset;
  if (allocates_exactly()) allocate_apart();
  for (const Step& step : steps_) {
    for (const Trace::Operand& operand : step.launch->operands) {
      if (operand.buffer == Trace::kNoBuffer) continue;
      operand.view->address = addresses_[operand.buffer] + operand.offset;
    }
  }
  arena_ = arena;
}

/// In the arena an overrun lands in a neighbour, where no memory checker can see it. Only the live
/// values stay there: they are read-only, and travel as one block.
void Plan::allocate_apart() {
  apart_.clear();
  const auto allocate = [&](std::size_t bytes) {
    return apart_.emplace_back(allocate_storage("compile", bytes, device()))->data;
  };
  for (std::size_t i = 0; i < trace_.buffers.size(); ++i) {
    const Trace::Buffer& buffer = trace_.buffers[i];
    if (buffer.origin != Origin::temporary && buffer.origin != Origin::argument) continue;
    addresses_[i] = allocate(buffer.misalignment + buffer.bytes) + buffer.misalignment;
  }
  for (Step& step : steps_) {
    const std::size_t bytes = step.launch->prepared.scratch_bytes;
    step.scratch = bytes > 0 ? allocate(bytes) : nullptr;
  }
}

template <class Stream>
void Plan::run_steps(std::span<const Step> steps, Stream stream, Collector* collector) const {
  for (const Step& step : steps) {
    stream.op = step.info.site.op;
    stream.scratch = step.scratch;
    stream.state = step.launch->prepared.state.get();
    const AnyKernel& kernel = *step.launch->kernel;
    collector != nullptr ? collector->time(step.info, kernel, stream) : kernel.run_on(stream);
  }
}

void Plan::run_on_cpu(std::span<const kernels::In> arguments) {
  for (const Trace::Live& live : trace_.lives) live.fill(addresses_[live.buffer]);
  for (const int i : argument_buffers_)
    addresses_[i] = static_cast<std::byte*>(arguments[i].address);
  for (const int i : result_buffers_) addresses_[i] = results_[i]->data;
  for (const Trace::Operand* operand : moving_operands_) {
    operand->view->address = addresses_[operand->buffer] + operand->offset;
  }
  const cpu::FlushDenormals flush;
  run_steps(steps_, cpu::stream(), context.active_collector());
}

Footprint Plan::footprint_of(const Step& step) {
  // Roughly a large GPU's. They only decide which of the launches that are ready goes first.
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
  const auto exchanges = [](const Step& step) { return is_exchange(*step.launch->kernel); };
  std::vector<Segment> segments;
  for (std::span<const Step> rest = steps_; !rest.empty();) {
    const std::size_t before = std::ranges::find_if(rest, exchanges) - rest.begin();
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

void Plan::run_on_gpu(std::span<const kernels::In> arguments) {
  const int gpu = device().index();
  const auto copy = [&](int buffer, void* to, const void* from) {
    if (const std::size_t bytes = trace_.buffers[buffer].bytes) cuda::copy(gpu, to, from, bytes);
  };
  const bool is_captured = !segments_.empty() || capture_segments();

  for (const Trace::Live& live : trace_.lives) live.fill(&live_values_[offsets_[live.buffer]]);
  if (!live_values_.empty()) cuda::upload(gpu, arena_, live_values_.data(), live_values_.size());
  for (const int i : argument_buffers_) copy(i, addresses_[i], arguments[i].address);
  Collector* collector = context.active_collector();
  if (!is_captured || (collector != nullptr && collector->samples_this_step())) {
    run_steps(steps_, cuda::compute_stream(gpu), collector);
  } else {
    for (const auto& [steps, graph] : segments_) {
      graph ? graph->launch() : run_steps(steps, cuda::compute_stream(gpu), nullptr);
    }
    for (std::size_t i = 0; collector != nullptr && i < steps_.size(); ++i) {
      collector->count(steps_[i].info, device());
    }
  }
  for (const int i : result_buffers_) copy(i, results_[i]->data, addresses_[i]);
}

void Plan::replay(Call& call, std::span<const kernels::In> arguments, std::byte* arena) {
  if (arena != arena_) bind(arena);
  if (Collector* collector = context.active_collector();
      collector != nullptr && std::exchange(known_to_, collector->id()) != collector->id()) {
    for (const Trace::Dependency& each : trace_.dependencies) collector->watch(each.cell.lock());
  }
  for (const int i : result_buffers_) {
    results_[i] = allocate_storage("compile", trace_.buffers[i].bytes, device());
  }
  for (Storage* storage : written_)
    storage->written.store(current_tick(), std::memory_order_relaxed);
  device().is_cpu() ? run_on_cpu(arguments) : run_on_gpu(arguments);

  call.set_result(trace_.result_shell.get());
  TensorVisitor fill([&, next = trace_.results.begin()](Tensor& x) mutable {
    const Trace::Result& result = *next++;
    if (result.buffer == Trace::kNoBuffer) return;
    x = TensorAccess::make(results_[result.buffer], result.dtype, result.shape, result.strides,
                           result.offset);
  });
  call.visit_result(fill);
  for (const int i : result_buffers_) results_[i] = {};
}

}  // namespace reprise::detail
