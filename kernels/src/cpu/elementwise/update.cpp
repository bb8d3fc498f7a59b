// Multi-tensor optimizer updates on the CPU: SGD, with or without momentum, and Adam.
//
// All tensors are treated as one long array, cut into equal tasks, so that small tensors share a
// task and a large one is spread over the threads.
#include "reprise/kernels/detail/update.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/update.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

// The rates and constants come by value, so that the compiler knows no store can change them.
// `gradient` is that of element `begin`.
template <UpdateFormula rule>
void update_by(const UpdateSlot& slot, const float* gradient, const UpdateRates rates,
               const UpdateConstants constants, std::int64_t begin, std::int64_t end) {
  float* weight = slot.weight.data();
  float* first = slot.first.data();
  float* second = slot.second.data();
  REPRISE_VECTORIZE
  for (std::int64_t i = begin; i < end; ++i) {
    float unused = 0;
    update_element<rule>(weight[i], gradient[i - begin],
                         rule == UpdateFormula::sgd ? unused : first[i],
                         rule == UpdateFormula::adam ? second[i] : unused, rates, constants);
  }
}

/// Clears the elements in [begin, end) whose bits are clear. `begin` is a multiple of kLanes.
void keep_only(const std::int32_t* bits, float* values, std::int64_t begin, std::int64_t end) {
  constexpr hn::RebindToSigned<Floats> kWords;
  HWY_ALIGN static constexpr std::int32_t kLaneBits[] = {
      0x1,   0x2,   0x4,   0x8,   0x10,   0x20,   0x40,   0x80,
      0x100, 0x200, 0x400, 0x800, 0x1000, 0x2000, 0x4000, 0x8000};
  const auto lane_bits = hn::Load(kWords, kLaneBits);
  for (; begin + kLanes <= end; begin += kLanes) {
    const auto is_kept = hn::TestBit(hn::Set(kWords, bits[begin >> 5] >> (begin & 31)), lane_bits);
    hn::StoreU(
        hn::IfThenElseZero(hn::RebindMask(kFloats, is_kept), hn::LoadU(kFloats, values + begin)),
        kFloats, values + begin);
  }
  for (; begin < end; ++begin) {
    if ((bits[begin >> 5] >> (begin & 31) & 1) == 0) values[begin] = 0;
  }
}

using UpdateLoop = decltype(&update_by<UpdateFormula::sgd>);

UpdateLoop update_loop(UpdateFormula rule) {
  constexpr UpdateLoop kByRule[] = {
      &update_by<UpdateFormula::sgd>, &update_by<UpdateFormula::momentum>,
      &update_by<UpdateFormula::nesterov>, &update_by<UpdateFormula::adam>};
  return kByRule[static_cast<int>(rule)];
}

void update_slot(const Update& kernel, std::size_t slot, std::int64_t begin, std::int64_t end) {
  const UpdateLoop update = update_loop(kernel.rule);
  const UpdateSlot& tensors = kernel.slots[slot];
  const UpdateRates rates = kernel.rates.data<UpdateRates>()[slot];
  if (!tensors.kept.defined())
    return update(tensors, tensors.gradient.data() + begin, rates, kernel.constants, begin, end);
  // In pieces so short that masking one hides behind the loads of the next.
  constexpr std::int64_t kPiece = 256;
  for (; begin < end; begin += kPiece) {
    const std::int64_t piece_end = std::min(end, begin + kPiece);
    update(tensors, tensors.gradient.data() + begin, rates, kernel.constants, begin, piece_end);
    for (float* values : {tensors.weight.data(), tensors.first.data(), tensors.second.data()}) {
      if (values != nullptr) keep_only(tensors.kept.data<std::int32_t>(), values, begin, piece_end);
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

void run(const RowUpdate& kernel, CpuStream&) {
  constexpr std::int64_t kPieceFloats = 2048;  // The gradient of a piece stays in L1.
  constexpr std::int64_t kTasks = 64;
  static_assert(RowUpdate::kWidestRow <= cpu::kThreadBufferFloats);
  const std::int64_t rows = kernel.slot.weight.shape[0];
  const std::int64_t width = kernel.slot.weight.shape[1];
  const std::int64_t count = kernel.gradient.ids.numel();
  const auto* ids = kernel.gradient.ids.data<std::int64_t>();
  const UpdateRates rates = kernel.rates.data<UpdateRates>()[kernel.place];
  const bool skips = kernel.rule == UpdateFormula::sgd && !rates.has_decay();
  const auto update = REPRISE_DISPATCH(update_loop)(kernel.rule);
  const auto update_rows = [&](std::int64_t begin, std::int64_t end) {
    float* gradient = cpu::thread_buffer();
    cpu::sum_embedding_rows(kernel.gradient, begin, end, width, gradient);
    update(kernel.slot, gradient, rates, kernel.constants, begin * width, end * width);
  };
  const std::int64_t piece = ceil_div(kPieceFloats, std::max<std::int64_t>(width, 1));
  kernels::parallel_for(rows, std::max(cpu::items_per_task(width), rows / kTasks),
                        [&](std::int64_t begin, std::int64_t end) {
                          if (!skips) {
                            for (; begin < end; begin += piece)
                              update_rows(begin, std::min(end, begin + piece));
                            return;
                          }
                          for (std::int64_t i = count_below(ids, count, begin);
                               i < count && ids[i] < end; ++i) {
                            if (i == 0 || ids[i] != ids[i - 1]) update_rows(ids[i], ids[i] + 1);
                          }
                        });
}

void run(const Update& kernel, CpuStream&) {
  constexpr std::int64_t kMaxTasks = 256;  // Each task searches the slots for its start.
  constexpr std::int64_t kAlignment = 16;  // Tasks share no cache line.
  const auto padded = [](const UpdateSlot& slot) {
    return round_up(slot.weight.numel(), kAlignment);
  };
  std::int64_t total = 0;
  for (const UpdateSlot& slot : kernel.slots) total += padded(slot);
  const std::int64_t grain = round_up(std::max(cpu::kGrain / 2, total / kMaxTasks), kAlignment);
  const auto update = REPRISE_DISPATCH(update_slot);
  kernels::parallel_for(total, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::size_t slot = 0; end > 0; ++slot) {
      const std::int64_t count = kernel.slots[slot].weight.numel();
      if (begin < count)
        update(kernel, slot, std::max<std::int64_t>(begin, 0), std::min(end, count));
      begin -= padded(kernel.slots[slot]);
      end -= padded(kernel.slots[slot]);
    }
  });
}

}  // namespace reprise::detail
#endif
