// Kernels that draw from Philox: random fills and dropout.
#pragma once

#include <cstdint>

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/dropout_rule.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"

namespace reprise::detail {

enum class Distribution : std::uint8_t {
  uniform,  ///< float32 in [a, b). Element i takes word i of the draw.
  normal,   ///< float32, fma(z, b, a). Element i takes words 2i and 2i + 1.
  integer,  ///< int64 in [a, b). Element i takes words 2i and 2i + 1.
};

/// Fills the contiguous y with random numbers.
struct Random {
  static constexpr const char* kName = "random";
  Out y;
  In draw;  ///< A philox::Draw.
  Distribution distribution = Distribution::uniform;
  Scalar a, b;
  REPRISE_FIELDS(y, draw, distribution, a, b)

  Cost cost() const { return {.flops = y.numel(), .bytes = y.bytes()}; }
};

/// y = kept ? activation(x) * scale : 0, for contiguous float32 operands.
///
/// Element i is kept if half-word i of the draw (the low half of a word comes first) is at least
/// `threshold`. Sixteen bits resolve the probability to 1 / 65536 and halve the cost.
struct Dropout {
  static constexpr const char* kName = "dropout";
  Out y;
  In x;
  DropoutRule rule;  ///< It has a draw, and a threshold in [0, 65536].
  Activation activation = Activation::none;
  REPRISE_FIELDS(y, x, rule, activation)

  Narrowables narrowable() const { return {{&y}, {&x}}; }
  Cost cost() const { return {.flops = y.numel(), .bytes = bytes_of(y, x)}; }
};

void run(const Random& kernel, CpuStream& stream);
void run(const Random& kernel, CudaStream& stream);
void run(const Dropout& kernel, CpuStream& stream);
void run(const Dropout& kernel, CudaStream& stream);

}  // namespace reprise::detail
