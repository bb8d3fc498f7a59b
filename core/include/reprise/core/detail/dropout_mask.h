// Dropout whose mask is recomputed from a counter-based random draw, and never stored.
#pragma once

#include <cstdint>

#include "reprise/core/random.h"
#include "reprise/kernels/detail/dropout_rule.h"

namespace reprise::detail {

void require_probability(const char* op, double p);

/// One op's dropout. It holds the draw and no elements, so a gradient draws the same mask again.
class DropoutMask {
 public:
  /// Takes a draw, unless p is 0 or EvalMode is on.
  DropoutMask(const char* op, double p, const Generator* generator, Device device);

  bool drops() const { return draw_.defined(); }
  DropoutRule rule() const { return {draw_, threshold_, scale_}; }
  /// Applies a mask for which `drops()` holds. The result has no gradient.
  Tensor apply(const Tensor& input, Activation activation = Activation::none) const;

 private:
  const char* op_;
  Tensor draw_;
  std::int32_t threshold_ = 0;
  float scale_ = 1;
};

}  // namespace reprise::detail
