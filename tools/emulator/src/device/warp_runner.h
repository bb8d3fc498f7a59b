// SIMT execution of one warp: lanes diverge at branches, and reconverge because the lowest program
// counter runs first.
#pragma once

#include <cstdint>
#include <vector>

#include "device/program.h"
#include "device/warp.h"

namespace reprise::emulator {

/// Steps a warp through a program.
///
/// Lanes that are at the same instruction form a path and execute it together, which spreads the
/// cost of interpreting over 32 threads. A branch can split a path. The path that is furthest
/// behind always runs first, so paths merge again where their branches meet.
class WarpRunner {
 public:
  enum class State { runnable, waiting_for_lanes, waiting_for_block };

  struct Path {
    std::uint32_t next;  ///< The index of an instruction.
    LaneMask lanes;
    State state = State::runnable;
  };

  WarpRunner(const Program& program, int architecture, Warp warp);

  Warp& warp() { return warp_; }

  void start(LaneMask lanes);

  /// Runs until every lane has exited or waits at a block barrier.
  void run();

  /// After `run`, the paths that wait at a barrier.
  const std::vector<Path>& paths() const { return paths_; }

  void leave_barrier(BarrierTally tally);

 private:
  void follow(Path path, std::uint32_t limit);
  void add(Path path);
  void exit_lanes(LaneMask lanes);
  LaneMask missing_members(const Instruction& instruction, LaneMask lanes) const;

  const Program& program_;
  int architecture_;
  Warp warp_;
  std::vector<Path> paths_;  // Sorted by `next`, with no two at the same instruction.
};

}  // namespace reprise::emulator
