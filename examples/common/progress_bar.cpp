// Draws the progress bar, and erases it.
#include "common/progress_bar.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "common/process.h"

namespace examples {
namespace {

constexpr int kWidth = 12;
constexpr int kColumns = 79;  // A line that wraps could not be erased.
constexpr const char* kClearLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar(std::string unit, std::int64_t total, std::int64_t later)
    : unit_(std::move(unit)), total_(total), later_(later), is_shown_(stderr_is_terminal()) {
  std::fflush(stdout);
}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs(kClearLine, stderr);
}

std::string ProgressBar::line(std::int64_t first, std::int64_t done, double seconds) const {
  const auto filled =
      static_cast<int>(kWidth * static_cast<double>(done) / static_cast<double>(total_));
  std::string bar = fmt::format("[{:#<{}}{:.<{}}] {} {}/{}", "", filled, "", kWidth - filled, unit_,
                                done, total_);
  if (done <= first) return bar;
  const std::int64_t left = std::llround(seconds * static_cast<double>(total_ - done + later_) /
                                         static_cast<double>(done - first));
  return fmt::format("{}  {}:{:02}:{:02} left", bar, left / 3600, left / 60 % 60, left % 60);
}

void ProgressBar::draw(std::int64_t done, const std::string& status) {
  const Clock::time_point now = Clock::now();
  next_draw_ = now + std::chrono::milliseconds(100);
  if (first_done_ < 0) {
    first_done_ = done;
    first_draw_ = now;
  }
  const double seconds = std::chrono::duration<double>(now - first_draw_).count();
  fmt::print(stderr, "{}{:.{}}", kClearLine, line(first_done_, done, seconds) + "  " + status,
             kColumns);
}

}  // namespace examples
