// A progress bar for the terminal.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace examples {

/// A line on standard error, if that is a terminal. It is gone when the bar is.
class ProgressBar {
 public:
  ProgressBar(std::string unit, std::int64_t total);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Redraws at most ten times a second, and only then calls `status` for the text at its end.
  template <class Status>
  void update(std::int64_t done, const Status& status) {
    if (is_shown_ && Clock::now() >= next_draw_) draw(done, status());
  }

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::int64_t done, const std::string& status);

  std::string unit_;
  std::int64_t total_;
  bool is_shown_;
  Clock::time_point next_draw_;
};

}  // namespace examples
