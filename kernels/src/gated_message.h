// sigmoid(gate) softplus(value) and its derivatives, for both devices. Each function is written
// through e^-|x|, which lies in (0, 1] and so needs none of the general functions' range handling.
#pragma once

#include "reprise/kernels/detail/math.h"

namespace reprise::detail {

class GatedMessage {
 public:
  REPRISE_HOST_DEVICE GatedMessage(float gate, float value)
      : gate_(gate), value_(value), gate_decay_(decay(gate)), value_decay_(decay(value)) {}

  REPRISE_HOST_DEVICE float message() const { return sigmoid(gate_, gate_decay_) * softplus(); }
  REPRISE_HOST_DEVICE float gate_slope() const {
    const float larger = 1 / (1 + gate_decay_);
    return gate_decay_ * larger * larger * softplus();
  }
  REPRISE_HOST_DEVICE float value_slope() const {
    return sigmoid(gate_, gate_decay_) * sigmoid(value_, value_decay_);
  }

 private:
  /// Selects by bits: GCC would copy all that follows a `?:` with a constant side, once a side.
  REPRISE_HOST_DEVICE static float choose(std::uint32_t mask, float where_set, float otherwise) {
    return math::from_bits((mask & math::to_bits(where_set)) | (~mask & math::to_bits(otherwise)));
  }
  REPRISE_HOST_DEVICE static std::uint32_t sign_mask(float x) {
    return 0 - (math::to_bits(x) >> 31);
  }

  /// e^-|x|, but never below the normal numbers.
  REPRISE_HOST_DEVICE static float decay(float x) {
    constexpr float kFarthest = 87;
    const std::uint32_t is_far = 0 - static_cast<std::uint32_t>(fabsf(x) > kFarthest);
    const math::SplitExp split = math::split_exp(-choose(is_far, kFarthest, fabsf(x)));
    const float scale = math::power_of_two(split.exponent);
    return fmaf(split.fraction, scale, scale);
  }

  REPRISE_HOST_DEVICE static float sigmoid(float x, float decayed) {
    return choose(sign_mask(x), decayed, 1) * (1 / (1 + decayed));
  }

  /// log(1 + e) = 2 atanh(e / (2 + e)), whose series is short since that ratio is at most 1 / 3.
  REPRISE_HOST_DEVICE float softplus() const {
    const float t = value_decay_ / (2 + value_decay_);
    const float series =
        math::polynomial(t * t, 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13);
    return fmaf(t, series, choose(sign_mask(value_), 0, value_));
  }

  float gate_, value_, gate_decay_, value_decay_;
};

}  // namespace reprise::detail
