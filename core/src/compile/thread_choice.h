// Whether a small plan for the CPU runs faster on one thread than on the pool.
//
// Handing a task to another core can take five times as long from one minute to the next, as a
// virtual machine's cores move. So a small plan tries the other way now and then. The thread count
// changes no bit of a result.
#pragma once

#include <algorithm>
#include <array>

namespace reprise::detail {

class ThreadChoice {
 public:
  /// For the next replay.
  bool runs_alone() const { return prefers_alone_ != is_trying_; }

  /// Takes the time of that replay.
  void add(double seconds) {
    --left_;
    if (left_ < kSamples) latest_[left_] = seconds;
    if (left_ > 0) return;
    std::ranges::sort(latest_);
    const double median = latest_[kSamples / 2];
    if (is_trying_) {
      const bool wins = median < kMargin * usual_;
      prefers_alone_ = prefers_alone_ != wins;
      period_ = wins ? kShortestPeriod : std::min(2 * period_, kLongestPeriod);
    }
    usual_ = median;
    is_trying_ = !is_trying_ && (prefers_alone_ || median < kSmallSeconds);
    left_ = is_trying_ ? kTrialReplays : period_;
  }

 private:
  static constexpr int kSamples = 5;
  static constexpr int kTrialReplays =
      8;  // The first few wake the pool, and move data between cores.
  static constexpr int kShortestPeriod = 32, kLongestPeriod = 1024;
  static constexpr double kMargin = 0.95;
  static constexpr double kSmallSeconds = 2e-3;

  bool prefers_alone_ = false, is_trying_ = false;
  int period_ = kShortestPeriod, left_ = kShortestPeriod;
  double usual_ = 0;
  std::array<double, kSamples> latest_{};
};

}  // namespace reprise::detail
