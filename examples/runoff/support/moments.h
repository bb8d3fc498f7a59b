// Running mean and variance.
#pragma once

#include <cmath>
#include <cstdint>

namespace examples::runoff {

/// The mean and deviation of values that come one by one, without the NaNs. It is Welford's method,
/// under which equal values have a deviation of exactly 0.
class Moments {
 public:
  void add(double value) {
    if (std::isnan(value)) return;
    const double step = value - mean_;
    mean_ += step / static_cast<double>(++count_);
    squares_ += step * (value - mean_);
  }

  std::int64_t count() const { return count_; }
  double mean() const { return count_ > 0 ? mean_ : NAN; }
  /// The divisor is the count less `correction`.
  double variance(int correction = 0) const {
    return count_ > correction ? squares_ / static_cast<double>(count_ - correction) : NAN;
  }
  double deviation(int correction = 0) const { return std::sqrt(variance(correction)); }

 private:
  std::int64_t count_ = 0;
  double mean_ = 0, squares_ = 0;
};

}  // namespace examples::runoff
