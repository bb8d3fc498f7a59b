// Runs a block's warps in turn from barrier to barrier, and detects barrier divergence.
#include "device/multiprocessor.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>

#include "device/kernel_memory.h"
#include "device/warp_runner.h"

namespace reprise::emulator {
namespace {

unsigned volume(Dim3 size) { return size[0] * size[1] * size[2]; }

void start_warp(WarpRunner& runner, const Program& program, ThreadPosition position) {
  const Warp& warp = runner.warp();
  for (const SpecialRegister& special : program.special_registers) {
    Lanes& lanes = warp[special.slot];
    if (!special.per_thread) {
      lanes.fill(special.value(position));
      continue;
    }
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      position.thread = warp.first_thread + lane;
      lanes[lane] = special.value(position);
    }
  }
  const unsigned threads = std::min(volume(position.block) - warp.first_thread, kWarpSize);
  runner.start(kAllLanes >> (kWarpSize - threads));
}

// Counts the threads that wait at a barrier, and reports unless that is all of them at one barrier.
BarrierTally tally_barrier(std::span<WarpRunner> runners, const Program& program, unsigned threads,
                           Operation& operation) {
  BarrierTally tally;
  std::uint32_t site = 0;
  for (WarpRunner& runner : runners) {
    for (const WarpRunner::Path& path : runner.paths()) {
      if (tally.threads == 0) site = path.next;
      operation.set_site(site);
      if (path.next != site) {
        operation.report(FindingKind::divergence,
                         fmt::format("other threads of the block wait at a different barrier{}.",
                                     describe_site(&program, path.next)));
      }
      tally.threads += static_cast<unsigned>(std::popcount(path.lanes));
      if (const Instruction& barrier = program.code[path.next]; barrier.execute != nullptr) {
        const LaneMask votes = path.lanes & lanes_where(runner.warp()[barrier.operands[1]]);
        tally.votes += static_cast<unsigned>(std::popcount(votes));
      }
    }
  }
  if (tally.threads != 0 && tally.threads != threads) {
    operation.report(FindingKind::divergence,
                     fmt::format("only {} of {} threads reach the barrier; the others have exited.",
                                 tally.threads, threads));
  }
  return tally;
}

void run_block(std::span<WarpRunner> runners, const Program& program,
               const ThreadPosition& position, Operation& operation) {
  for (WarpRunner& runner : runners) {
    start_warp(runner, program, position);
    runner.run();
  }
  while (true) {
    const BarrierTally tally = tally_barrier(runners, program, volume(position.block), operation);
    if (tally.threads == 0) return;
    operation.ordering().synchronize_block();
    for (WarpRunner& runner : runners) {
      runner.leave_barrier(tally);
      runner.run();
    }
  }
}

}  // namespace

void Multiprocessor::run(const Launch& launch, int architecture, Operation& operation,
                         KernelStatistics* statistics) {
  const Program& program = *launch.program;
  const unsigned threads = volume(launch.block);
  const unsigned warps = (threads + kWarpSize - 1) / kWarpSize;
  if (statistics != nullptr) ++statistics->launches;

  // With no barrier each warp finishes before the next starts, and they can share registers.
  const std::size_t files = program.has_barrier ? warps : 1;
  registers_.resize(std::max(registers_.size(), files * program.slot_count));
  const auto file = [&](std::size_t warp) {
    return registers_.data() + warp % files * program.slot_count;
  };
  for (std::size_t warp = 0; warp < files; ++warp) {
    for (const Literal& literal : program.literals) file(warp)[literal.slot].fill(literal.bits);
  }

  KernelMemory memory(operation, program, launch.parameters, shared_, launch.dynamic_shared_bytes,
                      threads, statistics);
  std::vector<WarpRunner> runners;
  runners.reserve(warps);
  for (unsigned warp = 0; warp < warps; ++warp) {
    runners.emplace_back(program, architecture,
                         Warp{operation, memory, file(warp), warp * kWarpSize});
  }

  for (unsigned z = 0; z < launch.grid[2]; ++z) {
    for (unsigned y = 0; y < launch.grid[1]; ++y) {
      for (unsigned x = 0; x < launch.grid[0]; ++x) {
        operation.ordering().begin_block();
        memory.begin_block();
        try {
          run_block(runners, program, {launch.grid, launch.block, {x, y, z}, 0}, operation);
        } catch (const Fault& fault) {
          throw Fault(fault.kind(), fmt::format("block ({}, {}, {}): {}", x, y, z, fault.what()));
        }
      }
    }
  }
}

}  // namespace reprise::emulator
