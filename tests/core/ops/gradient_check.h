#pragma once

#include <gtest/gtest.h>

#include <cstddef>

#include "core/ops/sample.h"

namespace reprise::test {

/// The gradient of dot(dy, reference(inputs)) with respect to one input, by central differences in
/// float64: element by element for a small case, and along random directions for a large one.
class GradientCheck {
 public:
  GradientCheck(const OpCase& op_case, const Sample& sample, std::size_t input, Random& random);

  testing::AssertionResult accepts(const Tensor& gradient) const;

 private:
  Shape shape_;
  double tolerance_;
  Arrays directions_;  // None, if the slopes are those of the elements.
  Lane slopes_;
};

/// The size of a typical value, and at least 1. Rounding errors of sums grow with it.
double scale_of(const Lane& values);

}  // namespace reprise::test
