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

double scale_of(const Lane& values) {
  double squares = 0;
  for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  return values.empty() ? 1
                        : std::max(1.0, std::sqrt(squares / static_cast<double>(values.size())));
}

}  // namespace reprise::test
