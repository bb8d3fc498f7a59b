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
  /// e^-|x|, but never below the normal numbers.
  REPRISE_HOST_DEVICE static float decay(float x) {
    const math::SplitExp split = math::split_exp(math::at_least(-fabsf(x), -87.f));
    const float scale = math::power_of_two(split.exponent);
    return fmaf(split.fraction, scale, scale);
  }

  REPRISE_HOST_DEVICE static float sigmoid(float x, float decayed) {
    return (x < 0 ? decayed : 1.f) * (1 / (1 + decayed));
  }

  /// log(1 + e) = 2 atanh(e / (2 + e)), whose series is short since that ratio is at most 1 / 3.
  REPRISE_HOST_DEVICE float softplus() const {
    const float t = value_decay_ / (2 + value_decay_);
    const float series =
        math::polynomial(t * t, 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13);
    return fmaf(t, series, math::at_least(value_, 0));
  }

  float gate_, value_, gate_decay_, value_decay_;
};

}  // namespace reprise::detail
