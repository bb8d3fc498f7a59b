// Draws the progress bar, and erases it.
#include "common/progress_bar.h"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "common/process.h"

namespace examples {
namespace {

constexpr int kWidth = 24;
constexpr const char* kClearLine = "\r\033[K";

}  // namespace

ProgressBar::ProgressBar(std::string unit, std::int64_t total)
    : unit_(std::move(unit)), total_(total), is_shown_(stderr_is_terminal()) {
  std::fflush(stdout);
}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs(kClearLine, stderr);
}

void ProgressBar::draw(std::int64_t done, const std::string& status) {
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
  const auto filled =
      static_cast<int>(kWidth * static_cast<double>(done) / static_cast<double>(total_));
  fmt::print(stderr, "{}[{:#<{}}{:.<{}}] {} {}/{}  {}", kClearLine, "", filled, "", kWidth - filled,
             unit_, done, total_, status);
}

}  // namespace examples
