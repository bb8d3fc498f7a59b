// A multi-tensor update: an optimizer's step for up to kSlotsPerLaunch tensors at once.
//
// A thread updates four neighbouring elements. After a bad index the gradients are incomplete, so
// nothing is updated.
#include "reprise/kernels/detail/update.h"

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/job_table.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/index_fault.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// As many slots as fit in the 4 KB of arguments, as a power of two.
constexpr int kSlotsPerLaunch = 64;

struct Slot {
  float *weight, *first, *second;
  void* gradient;
  const std::int32_t* kept;
  std::int64_t size;
  /// Of a channels-last gradient. Otherwise there are no taps.
  std::uint32_t channels;
  std::uint8_t taps;
  bool is_gradient_bf16;
};

Slot slot_of(const UpdateSlot& slot) {
  const In& gradient = slot.gradient;
  const bool is_filter =
      gradient.defined() && slot.weight.is_contiguous() && !gradient.is_contiguous();
  return {.weight = slot.weight.data(),
          .first = slot.first.data(),
          .second = slot.second.data(),
          .gradient = gradient.address,
          .kept = slot.kept.data<std::int32_t>(),
          .size = slot.weight.numel(),
          .channels = static_cast<std::uint32_t>(is_filter ? gradient.shape[1] : 0),
          .taps = static_cast<std::uint8_t>(is_filter ? gradient.shape[2] : 0),
          .is_gradient_bf16 = gradient.dtype == DType::bfloat16};
}

using Slots = JobTable<Slot, kSlotsPerLaunch>;

constexpr int kBlockElements = kBlockThreads * kQuad;

/// This thread's part of a channels-last gradient. The block reads a run of channels for each tap,
/// and transposes them in shared memory. All its threads must call.
__device__ Quad<> transposed_quad(const FloatArray& gradient, const Slot& slot,
                                  std::int64_t block) {
  __shared__ Quad<> tile[kBlockThreads];
  const auto first = static_cast<std::uint32_t>(block * kBlockElements);
  const auto count =
      static_cast<std::uint32_t>(min(slot.size - first, std::int64_t{kBlockElements}));
  // A line is the taps of one channel.
  const std::uint32_t first_line = first / slot.taps;
  const std::uint32_t lines = (first + count - 1) / slot.taps - first_line + 1;
  for (std::uint32_t i = threadIdx.x; i < lines * slot.taps; i += kBlockThreads) {
    const std::uint32_t tap = i / lines, line = first_line + i % lines;
    const std::uint32_t channel = line % slot.channels, place = line * slot.taps + tap - first;
    if (place >= count) continue;  // One before the block has wrapped around.
    tile[place / kQuad].at[place % kQuad] =
        gradient[(line - channel) * slot.taps + tap * slot.channels + channel];
  }
  __syncthreads();
  return load_up_to<kQuad>(tile[threadIdx.x].at,
                           std::int64_t{count} - std::int64_t{threadIdx.x} * kQuad);
}

/// Updates the `left` elements from `start` on, but four at most. `find_gradient` comes after the
/// other loads have begun.
template <UpdateFormula rule, class FindGradient>
__device__ void update_quad(const Slot& slot, std::int64_t start, std::int64_t left,
                            const UpdateRates& rates, const UpdateConstants& constants,
                            const IndexFault* fault, FindGradient find_gradient) {
  constexpr bool kHasFirst = rule != UpdateFormula::sgd;
  constexpr bool kHasSecond = rule == UpdateFormula::adam;
  const bool is_called_off = fault->raised != 0;  // Tested last, so that no load waits for it.
  Quad<> weight = load_up_to<kQuad>(slot.weight + start, left);
  Quad<> first = kHasFirst ? load_up_to<kQuad>(slot.first + start, left) : Quad<>{};
  Quad<> second = kHasSecond ? load_up_to<kQuad>(slot.second + start, left) : Quad<>{};
  const std::int32_t kept = slot.kept != nullptr ? slot.kept[start / 32] >> start % 32 : -1;
  const Quad<> gradient = find_gradient();
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    update_element<rule>(weight.at[i], gradient.at[i], first.at[i], second.at[i], rates, constants);
    if ((kept >> i & 1) == 0) weight.at[i] = first.at[i] = second.at[i] = 0;
  }
  if (is_called_off) return;
  store_up_to(slot.weight + start, left, weight);
  if (kHasFirst) store_up_to(slot.first + start, left, first);
  if (kHasSecond) store_up_to(slot.second + start, left, second);
}

template <UpdateFormula rule>
__global__ void update(const __grid_constant__ Slots slots, const UpdateRates* all_rates,
                       UpdateConstants constants, const IndexFault* fault) {
  const auto [index, block] = slots.find();
  const Slot slot = slots.jobs[index];
  const std::int64_t start = (block * kBlockThreads + threadIdx.x) * kQuad;
  FloatArray gradient;
  gradient.address = slot.gradient;
  gradient.is_bf16 = slot.is_gradient_bf16;
  const Quad<> transposed = slot.taps > 0 ? transposed_quad(gradient, slot, block) : Quad<>{};
  const std::int64_t left = slot.size - start;
  if (left <= 0) return;
  const UpdateRates rates = all_rates[index];
  update_quad<rule>(slot, start, left, rates, constants, fault, [&] {
    return slot.taps > 0 ? transposed : gradient.load_up_to<kQuad>(start, left);
  });
}

/// The gradient of a table, as its rows that were looked up.
struct LookedUp {
  const float* terms;
  const std::int64_t* ids;
  std::int64_t count, rows, width;
  Divider quads;  ///< Of a row.
};

template <UpdateFormula rule>
__global__ void update_rows(Slot slot, LookedUp table, const UpdateRates* own_rates,
                            UpdateConstants constants, const IndexFault* fault) {
  std::int64_t row = thread_index();
  const std::int64_t column = table.quads.peel(row) * kQuad;
  if (row >= table.rows) return;
  const auto find_term = [&] {
    const std::int64_t place = count_below(table.ids, table.count, row);
    return place < table.count && table.ids[place] == row ? place : -1;
  };
  const UpdateRates rates = *own_rates;
  if (rule == UpdateFormula::sgd && !rates.has_decay() && find_term() < 0) return;
  const std::int64_t left = table.width - column;
  update_quad<rule>(slot, row * table.width + column, left, rates, constants, fault, [&] {
    const std::int64_t term = find_term();
    return term < 0 ? Quad<>{} : load_up_to<kQuad>(table.terms + term * table.width + column, left);
  });
}

template <UpdateFormula rule>
using Rule = std::integral_constant<UpdateFormula, rule>;

template <class Choose>
auto instance_for(UpdateFormula rule, Choose choose) {
  switch (rule) {
    case UpdateFormula::sgd: return choose(Rule<UpdateFormula::sgd>{});
    case UpdateFormula::momentum: return choose(Rule<UpdateFormula::momentum>{});
    case UpdateFormula::nesterov: return choose(Rule<UpdateFormula::nesterov>{});
    case UpdateFormula::adam: break;
  }
  return choose(Rule<UpdateFormula::adam>{});
}

}  // namespace
}  // namespace cuda

void run(const Update& kernel, CudaStream& stream) {
  using namespace cuda;
  const auto instance =
      instance_for(kernel.rule, [](auto rule) { return update<decltype(rule)::value>; });
  for (std::size_t done = 0; done < kernel.slots.size(); done += kSlotsPerLaunch) {
    Slots slots;
    for (std::size_t i = done; i < kernel.slots.size() && !slots.is_full(); ++i) {
      const Slot slot = slot_of(kernel.slots[i]);
      slots.add(slot, threads(ceil_div(slot.size, kQuad)).blocks);
    }
    enqueue(instance, {slots.blocks}, stream, slots, kernel.rates.data<UpdateRates>() + done,
            kernel.constants, stream.fault);
  }
}

void run(const RowUpdate& kernel, CudaStream& stream) {
  using namespace cuda;
  const std::int64_t rows = kernel.slot.weight.shape[0], width = kernel.slot.weight.shape[1];
  const std::int64_t quads = ceil_div(width, kQuad);
  const In& ids = kernel.gradient.ids;
  enqueue(instance_for(kernel.rule, [](auto rule) { return update_rows<decltype(rule)::value>; }),
          threads(rows * quads), stream, slot_of(kernel.slot),
          {kernel.gradient.dy.data(), ids.data<std::int64_t>(), ids.numel(), rows, width,
           Divider(quads)},
          kernel.rates.data<UpdateRates>() + kernel.place, kernel.constants, stream.fault);
}

}  // namespace reprise::detail
