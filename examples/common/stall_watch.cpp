// Says which ranks are late, and decides when to give up on them.
#include "common/stall_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "common/stop_signals.h"

namespace examples {

bool StallWatch::on_stall(const reprise::distributed::Stall& stall, int rank, double timeout) {
  // A shorter wait may be a slow step's, after which all ranks stop together with a checkpoint.
  constexpr double kLeastWaitAfterSignal = 5;
  if (has_given_up_) return false;
  is_first_ = std::ranges::count_if(stall.ranks, [&](int other) { return other < rank; }) == rank;
  if (stall.seconds < said_at_) said_at_ = 0;
  if (is_first_ && !stall.is_final && stall.seconds - said_at_ >= std::min(30.0, timeout / 2)) {
    said_at_ = stall.seconds;
    fmt::print(stderr, "rank {} has waited {:.0f} s for {}, and will give up at {:.0f} s\n", rank,
               stall.seconds, to_string(stall), timeout);
  }
  has_given_up_ =
      stall.is_final || (stall.seconds >= kLeastWaitAfterSignal && StopSignals::take() != 0);
  if (has_given_up_) cause_ = "waiting for " + to_string(stall);
  return !has_given_up_;
}

}  // namespace examples
