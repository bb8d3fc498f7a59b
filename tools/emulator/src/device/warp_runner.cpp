// The interpreter's dispatch loop, with predication, branch divergence and reconvergence.
#include "device/warp_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace reprise::emulator {

WarpRunner::WarpRunner(const Program& program, int architecture, Warp warp)
    : program_(program), architecture_(architecture), warp_(std::move(warp)) {}

void WarpRunner::start(LaneMask lanes) {
  warp_.live = lanes;
  for (auto& copies : warp_.pending_copies) copies.clear();
  paths_ = {{0, lanes}};
}

void WarpRunner::run() {
  while (true) {
    auto found = std::ranges::find(paths_, State::runnable, &Path::state);
    if (found == paths_.end()) break;
    const Path path = *found;
    found = paths_.erase(found);
    follow(path, found != paths_.end() ? found->next : std::numeric_limits<std::uint32_t>::max());
  }

  const auto stuck = std::ranges::find(paths_, State::waiting_for_lanes, &Path::state);
  if (stuck == paths_.end()) return;
  warp_.operation.set_site(stuck->next);
  throw Fault(FindingKind::divergence,
              fmt::format("lanes {:#010x} of warp {} wait for lanes {:#010x}, which never come.",
                          stuck->lanes, warp_.first_thread / kWarpSize,
                          missing_members(program_.code[stuck->next], stuck->lanes)));
}

void WarpRunner::leave_barrier(BarrierTally tally) {
  warp_.tally = tally;
  for (Path& path : paths_) {
    const Instruction& barrier = program_.code[path.next];
    if (barrier.execute != nullptr) barrier.execute(warp_, barrier, path.lanes);
    path = {path.next + 1, path.lanes};
  }
}

// Runs a path until it branches, has to wait, or catches up with the path at `limit`.
void WarpRunner::follow(Path path, std::uint32_t limit) {
  for (; path.next < limit; ++path.next) {
    const Instruction& instruction = program_.code[path.next];
    LaneMask lanes = path.lanes;
    if (instruction.guard != kNoSlot) {
      const LaneMask holds = lanes_where(warp_[instruction.guard]);
      lanes &= instruction.guard_negated ? ~holds : holds;
      if (lanes == 0) continue;
    }
    warp_.operation.set_site(path.next);
    warp_.operation.add_cost(1);
    if (instruction.architecture > architecture_) {
      throw Fault(FindingKind::unsupported_instruction,
                  fmt::format("the instruction needs sm_{}, and the device is sm_{}.",
                              instruction.architecture, architecture_));
    }
    if (instruction.flow == Flow::next ||
        (instruction.flow == Flow::collective && missing_members(instruction, lanes) == 0)) {
      instruction.execute(warp_, instruction, lanes);
      continue;
    }

    add({path.next + 1, path.lanes & ~lanes});
    switch (instruction.flow) {
      case Flow::branch: add({instruction.target, lanes}); break;
      case Flow::barrier: add({path.next, lanes, State::waiting_for_block}); break;
      case Flow::exit: exit_lanes(lanes); break;
      default: add({path.next, lanes, State::waiting_for_lanes});
    }
    return;
  }
  add(path);
}

void WarpRunner::add(Path path) {
  if (path.lanes == 0) return;
  const auto place = std::ranges::lower_bound(paths_, path.next, {}, &Path::next);
  if (place != paths_.end() && place->next == path.next) {
    *place = {path.next, place->lanes | path.lanes};  // Runnable: these may be the awaited lanes.
  } else {
    paths_.insert(place, path);
  }
}

void WarpRunner::exit_lanes(LaneMask lanes) {
  warp_.live &= ~lanes;
  for (Path& path : paths_) {
    if (path.state == State::waiting_for_lanes) path.state = State::runnable;
  }
}

// A lane that has exited counts as having arrived.
LaneMask WarpRunner::missing_members(const Instruction& instruction, LaneMask lanes) const {
  LaneMask members = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    const auto mask = from_bits<LaneMask>(warp_[instruction.members][lane]);
    if (!has_lane(mask, lane)) {
      throw Fault(FindingKind::divergence,
                  fmt::format("lane {} is not in its own mask, {:#010x}.", lane, mask));
    }
    members |= mask;
  });
  return members & warp_.live & ~lanes;
}

}  // namespace reprise::emulator
