// Failure detection by heartbeats, for collectives that stall.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "reprise/core/detail/transport.h"

namespace reprise::detail {

/// Waits for the other ranks, and finds out who is missing. MPI and NCCL cannot say whom a
/// collective waits for. So a rank that has waited for a while sends heartbeats to all the others,
/// and the ranks that it does not hear from are the ones that it is waiting for.
class RollCall {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  /// The transport must outlive the RollCall.
  RollCall(Transport& transport, distributed::WorldOptions options);

  Seconds timeout() const { return options_.rank_timeout; }

  /// Polls `is_done`, and naps between the polls once `spin` has passed. If it gives up, the
  /// result is a sentence that says on whom.
  std::optional<std::string> wait(const char* op, const std::function<bool()>& is_done,
                                  Seconds spin, Seconds timeout);

  /// Tells the ranks that wait for this one that it is at work.
  void report_progress();

 private:
  void send_if_due(Transport::Heartbeat heartbeat);

  Transport& transport_;
  distributed::WorldOptions options_;
  Clock::time_point sent_at_;
};

}  // namespace reprise::detail
