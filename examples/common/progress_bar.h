// A progress bar for the terminal.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace examples {

/// A line on standard error, if that is a terminal. It is gone when the bar is.
class ProgressBar {
 public:
  /// `later` units follow the bar's own, as those of further epochs do. The time left counts them.
  ProgressBar(std::string unit, std::int64_t total, std::int64_t later = 0);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Redraws at most ten times a second, and only then calls `status` for the text at its end.
  template <class Status>
  void update(std::int64_t done, const Status& status) {
    if (is_shown_ && Clock::now() >= next_draw_) draw(done, status());
  }

  /// What the bar shows, `seconds` after it showed `first`.
  std::string line(std::int64_t first, std::int64_t done, double seconds) const;

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::int64_t done, const std::string& status);

  std::string unit_;
  std::int64_t total_, later_;
  bool is_shown_;
  // The rate is taken from the first update on, since a resumed run does not begin at 0.
  std::int64_t first_done_ = -1;
  Clock::time_point first_draw_, next_draw_;
};

}  // namespace examples
