// Builds and replays a plan: dead-code elimination, fusion, and arena planning by lifetime.
#include "compile/plan.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "compile/arena_layout.h"
#include "compile/batching.h"
#include "compile/epilogues.h"
#include "compile/fusion.h"
#include "compile/narrowing.h"
#include "compile/overlap.h"
#include "compile/parameter_gradients.h"
#include "compile/repeats.h"
#include "reprise/kernels/detail/core_sharing.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/tuner.h"
#include "tensor/allocator.h"
#include "tensor/context.h"
#include "tensor/launching.h"
#include "tensor/transfer.h"

namespace reprise::detail {
namespace {

constexpr std::size_t kLiveAlignment = 16;

// Memory that is used again ties its next user to its last, and so two branches together. On a GPU
// a block is therefore held while steps that could run beside its users come, for up to this many
// steps.
constexpr int kMostStepsHeld = 24;
/// The users of a larger block fill the GPU by themselves.
constexpr std::size_t kLargestHeld = 32 << 20;

std::size_t aligned(std::size_t bytes, std::size_t alignment = kBufferAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

/// Whether the plan finds a place for the buffer, rather than use it where it lies.
bool needs_a_place(const Trace::Buffer& buffer) {
  return buffer.origin == Origin::temporary || buffer.moves;
}

}  // namespace

Plan::Plan(Trace trace, const Bindings& bindings) : trace_(std::move(trace)) {
  std::vector<const Trace::Launch*> launches = live_launches();
  launches = without_repeats(trace_, launches, rewritten_);
  dropped_count_ = std::ssize(trace_.launches) - std::ssize(launches);
  first_live_number_ = static_cast<int>(trace_.buffers.size());
  live_numbers_ = make_numbers_live(trace_, launches, rewritten_);
  launches = fuse_epilogues(trace_, launches, rewritten_);
  if (device().is_cuda()) {
    launches = update_from_filters(trace_, launches, rewritten_);
    launches = narrow_tensors(trace_, launches, rewritten_);
    launches = split_off_row_sums(trace_, launches, rewritten_);
  }
  launches = start_exchanges_early(trace_, launches);
  launches = fuse_elementwise(trace_, launches, rewritten_);
  if (device().is_cuda()) launches = batch_small_launches(trace_, launches, rewritten_);
  for (const Trace::Launch* launch : launches) {
    const AnyKernel& kernel = *launch->kernel;
    steps_.push_back(
        {.launch = launch,
         .info = {launch->site, kernel.name(), launch->prepared.variant, kernel.work()},
         .is_loose = trace_.has_varying_number(*launch),
         .packed = PackedWeights::of(trace_, *launch, bindings)});
  }
  sort_buffers(bindings);
  lay_out_buffers();
}

void Plan::sort_buffers(const Bindings& bindings) {
  const std::size_t count = trace_.buffers.size();
  offsets_.resize(count);
  addresses_.resize(count);
  held_.resize(count);
  results_.resize(count);
  std::vector<bool> is_used(count);
  for (const Step& step : steps_) {
    for (const Trace::Operand& operand : step.launch->operands) {
      if (operand.buffer != Trace::kNoBuffer) is_used[operand.buffer] = true;
    }
  }
  for (int i = 0; std::cmp_less(i, count); ++i) {
    const Trace::Buffer& buffer = trace_.buffers[i];
    if (buffer.is_kept) kept_.push_back(i);
    if (buffer.is_from_outside() && is_used[i]) outside_.push_back(i);
    if (buffer.moves) {
      if (is_used[i]) moving_.push_back(i);
    } else if (buffer.origin == Origin::captured) {
      fixed_.push_back(i);
      held_[i] = TraceRef(bindings.buffers[i].storage.get());
    } else if (buffer.origin == Origin::constant) {
      constants_.push_back(i);
      held_[i] = TraceRef(allocate_storage("compile", buffer.bytes, device()));
      write_from_host(device(), held_[i].get()->data, trace_.host_bytes.data() + buffer.host_offset,
                      buffer.bytes);
    } else if (buffer.origin == Origin::live) {
      lives_.push_back(i);
    }
  }
}

bool Plan::is_obsolete() const {
  return trace_.bans != cuda::ban_count() ||
         std::ranges::any_of(fixed_, [&](int i) { return held_[i].is_abandoned(); });
}

bool Plan::fits(const Bindings& bindings) const {
  const auto is_in_place = [&](int i) {
    return bindings.buffers[i].identity == trace_.buffers[i].identity &&
           bindings.buffers[i].anchor == trace_.buffers[i].anchor;
  };
  const auto is_unchanged = [&](int i) { return trace_.has_contents(i, bindings.host_bytes); };
  Word changes = 0;
  for (std::size_t i = 0; i < trace_.numbers.size(); ++i) {
    changes |= trace_.varies[i] != 0 ? 0 : trace_.numbers[i] ^ bindings.numbers[i];
  }
  return changes == 0 && std::ranges::all_of(fixed_, is_in_place) &&
         std::ranges::all_of(constants_, is_unchanged);
}

bool Plan::needs_memory_in_place(const Bindings& bindings) const {
  if (device().is_cpu()) return false;
  const auto overlap = [&](int a, int b) {
    const std::uintptr_t first = as_integer(address_in(bindings, a));
    const std::uintptr_t second = as_integer(address_in(bindings, b));
    return first < second + trace_.buffers[b].bytes && second < first + trace_.buffers[a].bytes;
  };
  for (const int copied : moving_) {
    for (const int other : outside_) {
      const bool is_written = trace_.buffers[copied].is_written || trace_.buffers[other].is_written;
      if (is_written && other != copied && overlap(copied, other)) return true;
    }
  }
  return false;
}

std::byte* Plan::address_in(const Bindings& bindings, int buffer) const {
  return bindings.buffers[buffer].anchor + trace_.buffers[buffer].start;
}

/// A launch lives if something later needs what it writes. One that writes nothing at all must be
/// there for an effect that the plan cannot see.
std::vector<const Trace::Launch*> Plan::live_launches() const {
  std::vector<const Trace::Launch*> live;
  std::vector<bool> is_needed(trace_.buffers.size());
  for (std::size_t i = 0; i < is_needed.size(); ++i) {
    is_needed[i] = trace_.buffers[i].is_kept || trace_.buffers[i].is_from_outside();
  }
  for (const Trace::Launch& launch : std::views::reverse(trace_.launches)) {
    bool writes_any = false;
    bool writes_needed = false;
    for (const Trace::Operand& operand : launch.operands) {
      if (operand.buffer == Trace::kNoBuffer || operand.access == Access::read) continue;
      writes_any = true;
      writes_needed = writes_needed || is_needed[operand.buffer];
    }
    if (writes_any && !writes_needed && !launch.kernel->is_exchange()) continue;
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
  for (const int i : lives_) {
    offsets_[i] = live_bytes;
    live_bytes += aligned(trace_.buffers[i].bytes, kLiveAlignment);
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
      if ((buffer.moves || buffer.is_kept) && device().is_cpu()) {
        moving_operands_.push_back(&operand);
      } else if (needs_a_place(buffer)) {
        const bool is_copied_out = buffer.is_kept || (buffer.moves && buffer.is_written);
        Lifetime& block = blocks[operand.buffer];
        block = {.bytes = aligned(buffer.misalignment + buffer.bytes),
                 .first = buffer.moves ? 0 : std::min(block.first, step),
                 .last = is_copied_out ? step_count
                                       : std::max(block.last, last_use(step, buffer.bytes))};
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

void Plan::bind(std::byte* arena) {
  arena_ = nullptr;  // So that a call after one that ran out of memory here binds again.
  segments_.clear();
  for (std::size_t i = 0; i < trace_.buffers.size(); ++i) {
    addresses_[i] = arena + offsets_[i];
  }
  for (const int i : fixed_) addresses_[i] = trace_.buffers[i].anchor + trace_.buffers[i].start;
  for (const int i : constants_) addresses_[i] = held_[i].get()->data;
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
/// values stay there: they travel as one block.
void Plan::allocate_apart() {
  apart_.clear();
  const auto allocate = [&](std::size_t bytes) {
    return apart_.emplace_back(allocate_storage("compile", bytes, device()))->data;
  };
  for (std::size_t i = 0; i < trace_.buffers.size(); ++i) {
    const Trace::Buffer& buffer = trace_.buffers[i];
    if (!needs_a_place(buffer)) continue;
    addresses_[i] = allocate(buffer.misalignment + buffer.bytes) + buffer.misalignment;
  }
  for (Step& step : steps_) {
    const std::size_t bytes = step.launch->prepared.scratch_bytes;
    step.scratch = bytes > 0 ? allocate(bytes) : nullptr;
  }
}

template <class Stream>
void Plan::run_steps(std::span<const Step> steps, Stream stream, Collector* collector) {
  for (const Step& step : steps) {
    running_ = step.launch;
    if (step.is_loose) {
      execute(step.info.site, *step.launch->kernel, device());
      continue;
    }
    stream.op = step.info.site.op;
    stream.scratch = step.scratch;
    stream.state = step.launch->prepared.state.get();
    const StorageRef packed = step.packed ? step.packed->get(*step.launch) : StorageRef();
    if constexpr (std::is_same_v<Stream, kernels::CpuStream>) {
      stream.packed = packed.get() != nullptr ? reinterpret_cast<float*>(packed->data) : nullptr;
    }
    const AnyKernel& kernel = *step.launch->kernel;
    collector != nullptr ? collector->time(step.info, kernel, stream) : kernel.run_on(stream);
    if (kernel.goes_on()) going_on_ = &kernel;
    if (going_on_ != nullptr) going_on_->keep_going();
  }
}

template void Plan::run_steps(std::span<const Step>, kernels::CudaStream, Collector*);

void Plan::run_on_cpu(const Bindings& bindings) {
  for (const int i : moving_) addresses_[i] = address_in(bindings, i);
  for (const int i : kept_) addresses_[i] = results_[i]->data;
  for (const int i : lives_) fill_live(bindings, i, addresses_[i]);
  for (const Trace::Operand* operand : moving_operands_) {
    operand->view->address = addresses_[operand->buffer] + operand->offset;
  }
  const cpu::FlushDenormals flush;
  const cpu::RunAlone alone(threads_.runs_alone());
  const auto start = std::chrono::steady_clock::now();
  run_steps(steps_, cpu::stream(), context.active_collector());
  threads_.add(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

void Plan::fill_live(const Bindings& bindings, int buffer, std::byte* to) const {
  if (buffer >= first_live_number_)
    return live_numbers_[buffer - first_live_number_].write(bindings, to);
  const Trace::Buffer& live = trace_.buffers[buffer];
  std::copy_n(bindings.host_bytes.data() + live.host_offset, live.bytes, to);
}

void Plan::replay(const Bindings& bindings, const LiveValues& lives, std::byte* arena) try {
  running_ = nullptr;
  going_on_ = nullptr;
  if (arena != arena_) bind(arena);
  for (const int i : kept_) {
    results_[i] = allocate_storage("compile", trace_.buffers[i].bytes, device());
  }
  for (const Step& step : steps_) {
    if (!step.is_loose) continue;
    step.launch->numbers_in(bindings, loose_numbers_);
    step.launch->kernel->set_numbers(loose_numbers_.data());
  }
  device().is_cpu() ? run_on_cpu(bindings) : run_on_gpu(bindings);
} catch (...) {
  if (going_on_ != nullptr) going_on_->wind_up();
  for (const int i : kept_) results_[i] = {};
  lives.undo_after(running_ != nullptr ? running_->position + 1 : 0);
  throw;
}

}  // namespace reprise::detail
