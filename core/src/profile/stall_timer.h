// A scoped timer for what holds up the loop: host reads, copies, waits and plan misses.
#pragma once

#include <string>
#include <utility>

#include "profile/collector.h"
#include "reprise/kernels/detail/fail.h"
#include "tensor/context.h"

namespace reprise::detail {

/// Counts its own lifetime as a stall, if this thread is being profiled.
class [[nodiscard]] StallTimer {
 public:
  explicit StallTimer(Stall::Kind kind)
      : stall_{.kind = kind}, start_(is_running() ? collector_->now() : 0) {}

  /// Times a transfer of x.
  StallTimer(Stall::Kind kind, const char* op, const Tensor& x) : StallTimer(kind) {
    if (!is_running()) return;
    stall_.what = fmt::format("{}() of {} {}", op, x.dtype(), x.shape());
    if (*context.scope != '\0') stall_.what += fmt::format(" in {}", context.scope);
    stall_.bytes = static_cast<double>(x.numel() * size_of(x.dtype()));
  }

  ~StallTimer() {
    if (is_running() && !stall_.what.empty()) collector_->add_stall(std::move(stall_), start_);
  }
  StallTimer(const StallTimer&) = delete;
  StallTimer& operator=(const StallTimer&) = delete;

  bool is_running() const { return collector_ != nullptr; }
  /// A stall that is never described, as after an exception, does not count.
  void describe(std::string what) { stall_.what = std::move(what); }

 private:
  Collector* collector_ = context.active_collector();
  Stall stall_;
  double start_;
};

}  // namespace reprise::detail
