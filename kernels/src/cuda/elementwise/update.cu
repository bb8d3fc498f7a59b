// A multi-tensor update: an optimizer's step for up to kSlotsPerLaunch tensors at once.
//
// A thread updates four neighbouring elements. After a bad index the gradients are incomplete, so
// nothing is updated.
#include "reprise/kernels/detail/update.h"

#include "cuda/runtime/job_table.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"
#include "reprise/kernels/detail/index_fault.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// As many slots as fit in the 4 KB of arguments, as a power of two.
constexpr int kSlotsPerLaunch = 64;

struct Slot {
  float* weight;
  const float* gradient;
  float* first;
  float* second;
  const std::int32_t* kept;
  std::int64_t size;
};

using Slots = JobTable<Slot, kSlotsPerLaunch>;

template <UpdateFormula rule>
__global__ void update(const __grid_constant__ Slots slots, const UpdateRates* all_rates,
                       UpdateConstants constants, const IndexFault* fault) {
  const auto [index, block] = slots.find();
  const Slot slot = slots.jobs[index];
  const std::int64_t start = (block * kBlockThreads + threadIdx.x) * kQuad;
  const std::int64_t left = slot.size - start;
  if (left <= 0) return;

  constexpr bool kHasFirst = rule != UpdateFormula::sgd;
  constexpr bool kHasSecond = rule == UpdateFormula::adam;
  const bool is_called_off = fault->raised != 0;  // Tested last, so that no load waits for it.
  const UpdateRates rates = all_rates[index];
  const Quad<> gradient = load_up_to<kQuad>(slot.gradient + start, left);
  Quad<> weight = load_up_to<kQuad>(slot.weight + start, left);
  Quad<> first = kHasFirst ? load_up_to<kQuad>(slot.first + start, left) : Quad<>{};
  Quad<> second = kHasSecond ? load_up_to<kQuad>(slot.second + start, left) : Quad<>{};
  const std::int32_t kept = slot.kept != nullptr ? slot.kept[start / 32] >> start % 32 : -1;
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

auto kernel_for(UpdateFormula rule) {
  switch (rule) {
    case UpdateFormula::sgd: return update<UpdateFormula::sgd>;
    case UpdateFormula::momentum: return update<UpdateFormula::momentum>;
    case UpdateFormula::nesterov: return update<UpdateFormula::nesterov>;
    case UpdateFormula::adam: break;
  }
  return update<UpdateFormula::adam>;
}

}  // namespace
}  // namespace cuda

void run(const Update& kernel, CudaStream& stream) {
  for (std::size_t done = 0; done < kernel.slots.size(); done += cuda::kSlotsPerLaunch) {
    cuda::Slots slots;
    for (std::size_t i = done; i < kernel.slots.size() && !slots.is_full(); ++i) {
      const UpdateSlot& slot = kernel.slots[i];
      slots.add({slot.weight.data(), slot.gradient.data(), slot.first.data(), slot.second.data(),
                 slot.kept.data<std::int32_t>(), slot.weight.numel()},
                cuda::threads(ceil_div(slot.weight.numel(), cuda::kQuad)).blocks);
    }
    cuda::enqueue(cuda::kernel_for(kernel.rule), {slots.blocks}, stream, slots,
                  kernel.rates.data<UpdateRates>() + done, kernel.constants, stream.fault);
  }
}

}  // namespace reprise::detail
