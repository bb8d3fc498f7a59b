#include "core/ops/gradient_check.h"

#include <algorithm>
#include <cmath>

#include "support/assertions.h"

namespace reprise::test {
namespace {

constexpr double kStep = 1e-7;
constexpr int kDirections = 2;
/// Each element costs two evaluations of the reference.
constexpr std::int64_t kMostElementsOneByOne = 600;
/// A gradient is a few more roundings away from the inputs than a value is.
constexpr double kToleranceFactor = 5;

double slope(const OpCase& op_case, const Sample& sample, std::size_t input,
             const Lane& direction) {
  const auto at = [&](double step) {
    Arrays inputs = sample.inputs;
    Lane& values = inputs[input].values;
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += step * direction[i];
    return op_case.reference(inputs).values;
  };
  const Lane after = at(kStep);
  const Lane before = at(-kStep);
  double change = 0;
  for (std::size_t i = 0; i < after.size(); ++i) {
    change += sample.dy.values[i] * (after[i] - before[i]);
  }
  return change / (2 * kStep);
}

bool is_small(const Sample& sample) {
  std::int64_t elements = sample.expected.shape.product();
  for (const Array& input : sample.inputs) elements += input.shape.product();
  return elements <= kMostElementsOneByOne;
}

}  // namespace

GradientCheck::GradientCheck(const OpCase& op_case, const Sample& sample, std::size_t input,
                             Random& random)
    : shape_(sample.inputs[input].shape), tolerance_(kToleranceFactor * op_case.tolerance) {
  if (is_small(sample)) {
    Lane direction(shape_.product());
    for (double& element : direction) {
      element = 1;
      slopes_.push_back(slope(op_case, sample, input, direction));
      element = 0;
    }
    return;
  }
  for (int i = 0; i < kDirections; ++i) {
    directions_.push_back(draw(reals(shape_, -1, 1), random));
    slopes_.push_back(slope(op_case, sample, input, directions_.back().values));
  }
}

testing::AssertionResult GradientCheck::accepts(const Tensor& gradient) const {
  if (gradient.shape() != shape_) {
    return testing::AssertionFailure() << "it is " << gradient.shape() << ", expected " << shape_;
  }
  if (directions_.empty()) {
    return is_close(gradient, slopes_, {tolerance_, tolerance_ * scale_of(slopes_)});
  }
  // Independent rounding errors add up like the norm, so one wrong element in a million shows.
  const Lane values = gradient.to_vector<double>();
  for (std::size_t d = 0; d < directions_.size(); ++d) {
    double actual = 0;
    double squares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      actual += values[i] * directions_[d].values[i];
      squares += values[i] * values[i];
    }
    const double allowed = tolerance_ * std::sqrt(squares) + 1e-6;
    if (!std::isfinite(actual) || !(std::abs(actual - slopes_[d]) <= allowed)) {
      return testing::AssertionFailure() << "the slope along a random direction is " << actual
                                         << ", expected " << slopes_[d] << " +- " << allowed;
    }
  }
  return testing::AssertionSuccess();
}

CurvatureCheck::CurvatureCheck(const OpCase& op_case, Sample& sample,
                               const std::vector<std::size_t>& inputs, Random& random)
    : tolerance_(kToleranceFactor * op_case.tolerance) {
  constexpr double kLongStep = 1e-5;
  for (const std::size_t i : inputs) {
    first_.push_back(draw(reals(sample.inputs[i].shape, -1, 1), random));
    second_.push_back(draw(reals(sample.inputs[i].shape, -1, 1), random));
  }
  second_.push_back(draw(reals(sample.dy.shape, -1, 1), random));
  const auto moved_by = [&](double a, double b) {
    Arrays moved = sample.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Lane& values = moved[inputs[i]].values;
      for (std::size_t j = 0; j < values.size(); ++j)
        values[j] += kLongStep * (a * first_[i].values[j] + b * second_[i].values[j]);
    }
    return op_case.reference(moved).values;
  };
  const Lane corners[] = {moved_by(1, 1), moved_by(-1, 1), moved_by(1, -1), moved_by(-1, -1)};
  double total = 0;
  for (std::size_t j = 0; j < corners[0].size(); ++j) {
    const double ahead = (corners[0][j] - corners[1][j]) / (2 * kLongStep);
    const double behind = (corners[2][j] - corners[3][j]) / (2 * kLongStep);
    const double bend = (ahead - behind) / (2 * kLongStep);
    const bool is_flat_on_a_side =
        std::ranges::count(corners, 0., [j](const Lane& y) { return y[j]; }) % 4 != 0;
    if (is_flat_on_a_side) sample.dy.values[j] = second_.back().values[j] = 0;
    curvature_ += sample.dy.values[j] * bend + second_.back().values[j] * (ahead + behind) / 2;
    total += sample.dy.values[j] * corners[0][j];
  }
  // The reference rounds once for each input of an output.
  const double terms =
      static_cast<double>(first_[0].values.size()) / std::max<double>(corners[0].size(), 1);
  noise_ = 4e-16 * std::max(std::sqrt(terms) / 8, 1.) *
           (std::abs(total) + 4 * scale_of(corners[0]) * std::sqrt(corners[0].size())) /
           (kLongStep * kLongStep);
}

testing::AssertionResult CurvatureCheck::agrees(const Tensor& actual,
                                                const Tensor& expected) const {
  return is_close(actual, expected,
                  {tolerance_, tolerance_ * scale_of(expected.to_vector<double>())});
}

testing::AssertionResult CurvatureCheck::accepts(const Tensors& gradients) const {
  double actual = 0, squares = 0;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Lane values = gradients[i].to_vector<double>();
    for (std::size_t j = 0; j < values.size(); ++j) {
      actual += values[j] * second_[i].values[j];
      squares += values[j] * values[j];
    }
  }
  const double allowed = tolerance_ * std::sqrt(squares) + noise_;
  if (std::abs(actual - curvature_) <= allowed && std::isfinite(actual))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the curvature along two random directions is " << actual
                                     << ", expected " << curvature_ << " +- " << allowed;
}

double scale_of(const Lane& values) {
  double squares = 0;
  for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  return values.empty() ? 1
                        : std::max(1.0, std::sqrt(squares / static_cast<double>(values.size())));
}

}  // namespace reprise::test
