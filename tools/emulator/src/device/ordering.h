// The happens-before relation that race detection uses: streams, barriers and fences.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "device/lanes.h"
#include "device/program.h"
#include "device/shadow.h"

namespace reprise::emulator {

/// A kernel, copy or vendor call that has run.
struct PastOperation {
  std::string_view name;
  const Program* program;  ///< Null unless it was a kernel.
  Time begin;
  Time end;
};

/// For each stream, the operations that have run but that nothing orders before the present one.
using UnorderedOperations = std::vector<std::span<const PastOperation>>;

/// Decides whether CUDA guarantees that an earlier access happens before the present one.
///
/// Operations run one at a time, and so do blocks. The time of an access therefore says whether it
/// belongs to another operation, to another block, or to this block before its last barrier, and no
/// thread needs a vector clock.
class Ordering {
 public:
  Ordering(Time start, UnorderedOperations unordered);

  Time start() const { return start_; }
  Time now() const { return now_; }

  void begin_block();
  void synchronize_block() { barrier_ = ++now_; }
  void synchronize_lanes(unsigned warp, LaneMask lanes);

  /// A fence publishes the block's accesses so far to later blocks that use a global atomic. That
  /// is how the last block to finish may safely read the others' partial results.
  void publish();
  void acquire() { acquired_ = true; }

  bool precedes(Access earlier, unsigned thread) const {
    if (earlier.time() < start_)
      return unordered_.empty() || unordered_at(earlier.time()) == nullptr;
    if (earlier.time() < block_start_) return acquired_ && is_published(earlier.time());
    if (earlier.time() < barrier_ || earlier.thread() == thread) return true;
    return earlier.time() < latest_meeting_ && lanes_met_since(earlier, thread);
  }

  bool in_this_block(Access access) const { return access.time() >= block_start_; }

  /// The unordered operation that was running at `time`, or null.
  const PastOperation* unordered_at(Time time) const;

 private:
  struct Meeting {
    LaneMask lanes;
    Time time;
  };
  struct Interval {
    Time begin;
    Time end;
  };

  bool is_published(Time time) const;
  bool lanes_met_since(Access earlier, unsigned thread) const;

  Time start_;
  Time now_;
  Time block_start_;
  Time barrier_;
  Time latest_meeting_ = 0;
  UnorderedOperations unordered_;
  std::array<std::vector<Meeting>, kMaxBlockThreads / kWarpSize> meetings_;
  std::vector<Interval> published_;
  bool acquired_ = false;
};

}  // namespace reprise::emulator
