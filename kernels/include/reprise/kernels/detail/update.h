// Optimizer updates: one launch for all of an optimizer's tensors.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "reprise/kernels/detail/embedding.h"
#include "reprise/kernels/detail/host_device.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"

namespace reprise::detail {

/// One parameter's tensors. They are float32 and share one dense layout, so that a kernel treats
/// each as a flat array of `weight.numel()` elements, which may be 0.
///
/// On a GPU the gradient of a contiguous weight may instead be a channels-last [out, in, taps].
struct UpdateSlot {
  /// With more, a block would read too short a run of each tap's channels.
  static constexpr std::int64_t kMostTaps = 64;
  InOut weight;
  In gradient;
  InOut first, second;  ///< The optimizer's state, as far as its rule has any.
  In kept;  ///< Optional int32s with a bit for each element. Where it is clear, all three become 0.
  REPRISE_FIELDS(weight, gradient, first, second, kept)
};

/// What may change from step to step. It reaches the kernel in memory, so that a replay sees it.
struct UpdateRates {
  float step;        ///< The learning rate, over Adam's first bias correction.
  float correction;  ///< Adam: 1 / sqrt(its second bias correction). SGD: the gradient's share.
  float l2;          ///< Times the weight, added to the gradient.
  float shrink;      ///< AdamW's factor on the weight.

  REPRISE_HOST_DEVICE bool has_decay() const { return l2 != 0 || shrink != 1; }
};

enum class UpdateFormula : std::uint8_t {
  sgd,       ///< No state.
  momentum,  ///< `first` is the velocity, and beta1 the momentum.
  nesterov,  ///< `first` is the velocity, and beta1 the momentum.
  adam,      ///< `first` and `second` are the moments.
};

struct UpdateConstants {
  float beta1 = 0, beta2 = 0;
  float rest1 = 1, rest2 = 1;  ///< 1 - beta, rounded once.
  float eps = 0;
  REPRISE_FIELDS(beta1, beta2, rest1, rest2, eps)
};

struct Update {
  static constexpr const char* kName = "update";
  std::vector<UpdateSlot> slots;
  In rates;  ///< One UpdateRates a slot.
  UpdateFormula rule = UpdateFormula::sgd;
  UpdateConstants constants;
  REPRISE_FIELDS(slots, rates, rule, constants)

  Narrowables narrowable() const {
    Narrowables gradients;
    for (const UpdateSlot& slot : slots) gradients.push_back({&slot.gradient});
    return gradients;
  }
  Cost cost() const {
    Cost total;
    for (const UpdateSlot& slot : slots) {
      total.flops += slot.weight.numel() * (rule == UpdateFormula::adam ? 14 : 4);
      total.bytes += slot.gradient.bytes() + 2 * bytes_of(slot.weight, slot.first, slot.second);
    }
    return total;
  }
};

/// One slot of an `Update`, for an embedding whose dense gradient never
/// exists. Under plain SGD without decay, it touches only the rows that were looked up.
struct RowUpdate {
  static constexpr const char* kName = "row_update";
  static constexpr std::int64_t kWidestRow = 1 << 16;
  UpdateSlot slot;  ///< [rows, width], contiguous, and without `gradient` and `kept`.
  EmbeddingGradient
      gradient;  ///< Without `dweight`. Its terms are as `LookedUpGradient` leaves them.
  In rates;
  std::int64_t place = 0;  ///< Among the rates.
  UpdateFormula rule = UpdateFormula::sgd;
  UpdateConstants constants;
  REPRISE_FIELDS(slot, gradient, rates, place, rule, constants)

  Cost cost() const {
    if (rule == UpdateFormula::sgd)
      return {.flops = 5 * gradient.dy.numel(), .bytes = 3 * gradient.dy.bytes()};
    const Cost dense = Update{.slots = {slot}, .rule = rule}.cost();
    return {.flops = dense.flops, .bytes = dense.bytes + gradient.dy.bytes()};
  }
};

/// Updates one element. State that the rule does not have is left alone.
template <UpdateFormula rule>
REPRISE_HOST_DEVICE void update_element(float& weight, float gradient, float& first, float& second,
                                        const UpdateRates& rates,
                                        const UpdateConstants& constants) {
  float direction = fmaf(rates.l2, weight, gradient);
  if constexpr (rule == UpdateFormula::adam) {
    first = fmaf(constants.beta1, first, constants.rest1 * direction);
    second = fmaf(constants.beta2, second, constants.rest2 * direction * direction);
    direction = first / fmaf(sqrtf(second), rates.correction, constants.eps);
  } else if constexpr (rule != UpdateFormula::sgd) {
    first = fmaf(constants.beta1, first, rates.correction * direction);
    direction = rule == UpdateFormula::nesterov ? fmaf(constants.beta1, first, direction) : first;
  }
  weight = fmaf(-rates.step, direction, weight * rates.shrink);
}

void run(const RowUpdate& kernel, CpuStream& stream);
void run(const RowUpdate& kernel, CudaStream& stream);
void run(const Update& kernel, CpuStream& stream);
void run(const Update& kernel, CudaStream& stream);

}  // namespace reprise::detail
