// Dropout in one pass with what a transformer does before and after it. Operands are contiguous
// float32, and element i takes half-word i of the draw, as in `Dropout`.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/dropout_rule.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// y = residual + dropout(x)
struct DropoutAdd {
  static constexpr const char* kName = "dropout_add";
  Out y;
  In x, residual;
  DropoutRule dropout;
  REPRISE_FIELDS(y, x, residual, dropout)

  Cost cost() const { return {.flops = 2 * y.numel(), .bytes = bytes_of(y, x, residual)}; }
};

/// y = dropout(gelu(x))
struct GeluDropout {
  static constexpr const char* kName = "gelu_dropout";
  Out y;
  /// Optional: dy / dx. Kept in place of x, it spares the gradient both the function and the draw.
  Out slope;
  In x;
  bool with_tanh = false;
  DropoutRule dropout;
  REPRISE_FIELDS(y, slope, x, with_tanh, dropout)

  Cost cost() const { return {.flops = 4 * y.numel(), .bytes = bytes_of(y, slope, x)}; }
};

struct ValueAndSlope {
  float value, slope;
};

template <bool kWithTanh>
REPRISE_HOST_DEVICE ValueAndSlope gelu_with_slope(float x) {
  if constexpr (kWithTanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2 u), for u = sqrt(2 / pi) (x + 0.044715 x^3).
    constexpr float kLinear = 1.59576912f;
    constexpr float kCubic = 0.044715f * kLinear;
    const float square = math::at_most(x * x, 400.f);  // Saturated by then, and kept finite.
    const float gate = math::sigmoid(x * fmaf(kCubic, square, kLinear));
    return {x * gate, fmaf(x * gate * (1 - gate), fmaf(3 * kCubic, square, kLinear), gate)};
  } else {
    return {fn::Gelu::apply(x), fn::Gelu::Gradient::apply(1, x)};
  }
}

void run(const DropoutAdd& kernel, CpuStream& stream);
void run(const DropoutAdd& kernel, CudaStream& stream);
void run(const GeluDropout& kernel, CpuStream& stream);
void run(const GeluDropout& kernel, CudaStream& stream);

}  // namespace reprise::detail
