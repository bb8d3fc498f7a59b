// The wait for a collective: it spins, then naps, sends heartbeats, and at last times out.
#include "distributed/roll_call.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "reprise/kernels/detail/fail.h"

namespace reprise {
namespace detail {
namespace {

constexpr RollCall::Seconds kBetweenHeartbeats{0.25};
/// A rank that is waiting too is heard well within this time.
constexpr RollCall::Seconds kSilence{2};
/// Each nap is a small part of the wait so far, and so delays the step by no more than that.
constexpr int kNapsInTheWait = 64;
constexpr RollCall::Seconds kLongestNap{0.01};

}  // namespace

RollCall::RollCall(Transport& transport, distributed::WorldOptions options)
    : transport_(transport), options_(std::move(options)) {}

std::optional<std::string> RollCall::wait(const char* op, const std::function<bool()>& is_done,
                                          Seconds spin, Seconds timeout) {
  const Clock::time_point start = Clock::now();
  Clock::time_point progress_at = start;
  std::vector<Clock::time_point> heard_at;
  while (!is_done()) {
    const Clock::time_point now = Clock::now();
    const Seconds waited = now - start;
    if (waited > spin) std::this_thread::sleep_for(std::min(waited / kNapsInTheWait, kLongestNap));
    if (waited < kBetweenHeartbeats) continue;

    const Place place = transport_.place();
    heard_at.resize(place.size, start);
    send_if_due(Transport::Heartbeat::waiting);
    while (const auto heard = transport_.receive_heartbeat()) {
      heard_at[heard->first] = now;
      if (heard->second == Transport::Heartbeat::working) progress_at = now;
    }
    const Seconds stalled = now - progress_at;
    if (stalled < kSilence) continue;

    distributed::Stall stall{.op = op, .seconds = stalled.count(), .is_final = stalled >= timeout};
    for (int rank = 0; rank < place.size; ++rank) {
      if (rank != place.rank && now - heard_at[rank] >= kSilence) stall.ranks.push_back(rank);
    }
    const bool waits_on = !options_.on_stall || options_.on_stall(stall);
    if (waits_on && !stall.is_final) continue;
    return fmt::format(
        "gave up after {:.0f} s of waiting for {}. Check the processes and the network.{}",
        stall.seconds, to_string(stall),
        stall.is_final ? " If a rank is only slow, set the option rank_timeout." : "");
  }
  return std::nullopt;
}

void RollCall::report_progress() { send_if_due(Transport::Heartbeat::working); }

void RollCall::send_if_due(Transport::Heartbeat heartbeat) {
  if (Clock::now() - sent_at_ < kBetweenHeartbeats) return;
  transport_.send_heartbeat(heartbeat);
  sent_at_ = Clock::now();
}

}  // namespace detail

std::string distributed::to_string(const Stall& stall) {
  if (stall.ranks.empty()) return "a transfer, although every rank answers";
  return fmt::format("rank{} {}", stall.ranks.size() == 1 ? "" : "s", fmt::join(stall.ranks, ", "));
}

}  // namespace reprise
