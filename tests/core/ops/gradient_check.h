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

/// The slope of dot(dy, reference(inputs)) along one random direction is a function of the inputs
/// and of dy. This checks its gradient along another, by central differences of central
/// differences.
class CurvatureCheck {
 public:
  /// It sets `sample.dy` to 0 where a step crosses a ReLU's kink.
  CurvatureCheck(const OpCase& op_case, Sample& sample, const std::vector<std::size_t>& inputs,
                 Random& random);

  /// The first direction's part for one of the inputs.
  const Array& direction(std::size_t position) const { return first_[position]; }
  /// Whether two ways to a first gradient agree.
  testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected) const;
  /// The slope's gradient for each input, and then for dy.
  testing::AssertionResult accepts(const Tensors& gradients) const;

 private:
  double tolerance_;
  Arrays first_, second_;
  double curvature_ = 0;
  double noise_ = 0;  // What float64's rounding adds to it.
};

/// The size of a typical value, and at least 1. Rounding errors of sums grow with it.
double scale_of(const Lane& values);

}  // namespace reprise::test
