// Records the block starts, warp barriers and fences from which happens-before is decided.
#include "device/ordering.h"

#include <algorithm>
#include <utility>

namespace reprise::emulator {
namespace {

// The interval that holds `time`, or null. The intervals are sorted and disjoint.
template <class Interval>
const Interval* interval_at(std::span<const Interval> intervals, Time time) {
  const auto found = std::ranges::upper_bound(intervals, time, {}, &Interval::end);
  return found != intervals.end() && found->begin <= time ? &*found : nullptr;
}

}  // namespace

Ordering::Ordering(Time start, UnorderedOperations unordered)
    : start_(start),
      now_(start),
      block_start_(start),
      barrier_(start),
      unordered_(std::move(unordered)) {}

void Ordering::begin_block() {
  block_start_ = barrier_ = ++now_;
  acquired_ = false;
}

void Ordering::synchronize_lanes(unsigned warp, LaneMask lanes) {
  std::erase_if(meetings_[warp], [&](const Meeting& old) { return (old.lanes & ~lanes) == 0; });
  latest_meeting_ = ++now_;
  meetings_[warp].push_back({lanes, latest_meeting_});
}

void Ordering::publish() {
  if (!published_.empty() && published_.back().begin == block_start_) published_.pop_back();
  published_.push_back({block_start_, ++now_});
}

const PastOperation* Ordering::unordered_at(Time time) const {
  for (const auto& stream : unordered_) {
    if (const PastOperation* operation = interval_at(stream, time)) return operation;
  }
  return nullptr;
}

bool Ordering::is_published(Time time) const {
  return interval_at<Interval>(published_, time) != nullptr;
}

bool Ordering::lanes_met_since(Access earlier, unsigned thread) const {
  if (earlier.thread() / kWarpSize != thread / kWarpSize) return false;
  return std::ranges::any_of(meetings_[thread / kWarpSize], [&](const Meeting& meeting) {
    return earlier.time() < meeting.time && has_lane(meeting.lanes, thread % kWarpSize) &&
           has_lane(meeting.lanes, earlier.thread() % kWarpSize);
  });
}

}  // namespace reprise::emulator
