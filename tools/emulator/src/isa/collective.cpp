// PTX warp collectives (shuffle, vote, match, reduce), barriers, and `exit` and `trap`.
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <functional>

#include "isa/lanewise.h"
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

using std::uint32_t;

// The last operand is the mask of the lanes that take part.
Instruction build_collective(const Statement& statement, Semantics semantics) {
  Instruction instruction = statement.build(semantics);
  instruction.flow = Flow::collective;
  instruction.members = instruction.operands[semantics.operands - 1];
  return instruction;
}

// Sets each lane's result to `compute(lane, members)`. Disjoint groups can execute one instruction
// together, each with its own mask.
template <class Compute>
void set_results(Warp& warp, const Instruction& instruction, LaneMask lanes, Compute compute) {
  Lanes results = warp[instruction.operands[0]];
  for_each_lane(lanes, [&](unsigned lane) {
    const LaneMask members = from_bits<LaneMask>(warp[instruction.members][lane]) & lanes;
    results[lane] = to_bits(compute(lane, members));
  });
  warp[instruction.operands[0]] = results;
}

enum class Shuffle { up, down, butterfly, index };

// shfl d|p, value, b, c, members. `c` holds a segment mask and a bound within the segment.
template <Shuffle kMode>
void shuffle(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& operands = instruction.operands;
  set_results(warp, instruction, lanes, [&](unsigned lane, LaneMask members) {
    const int self = static_cast<int>(lane);
    const int b = from_bits<int>(warp[operands[3]][lane] & 31);
    const int c = from_bits<int>(warp[operands[4]][lane] & 0x1f1f);
    const int segment = c >> 8;
    const int bound = (self & segment) | (c & 31 & ~segment);
    int source = (self & segment) | (b & ~segment);
    if (kMode == Shuffle::up) source = self - b;
    if (kMode == Shuffle::down) source = self + b;
    if (kMode == Shuffle::butterfly) source = self ^ b;
    const bool in_range = kMode == Shuffle::up ? source >= bound : source <= bound;
    warp[operands[1]][lane] = to_bits(in_range);

    const unsigned from = in_range ? static_cast<unsigned>(source) : lane;
    if (!has_lane(members, from)) {
      warp.operation.report(
          FindingKind::divergence,
          fmt::format("lane {} shuffles from lane {}, which takes no part.", lane, from));
    }
    return warp[operands[2]][from];
  });
}

Instruction decode_shfl(Statement& statement) {
  statement.require({"sync", "b32"});
  auto& results = statement.operand(0).slots;
  if (results.size() == 1) results.push_back(statement.slots().sink());
  if (statement.take("up")) return build_collective(statement, {shuffle<Shuffle::up>, 6});
  if (statement.take("down")) return build_collective(statement, {shuffle<Shuffle::down>, 6});
  if (statement.take("bfly")) return build_collective(statement, {shuffle<Shuffle::butterfly>, 6});
  statement.require({"idx"});
  return build_collective(statement, {shuffle<Shuffle::index>, 6});
}

// `Decide` gets the members that voted yes, and all the members.
template <class Decide>
Semantics voting(Decide) {
  return {[](Warp& warp, const Instruction& instruction, LaneMask lanes) {
            const LaneMask yes = lanes_where(warp[instruction.operands[1]]);
            set_results(warp, instruction, lanes, [&](unsigned, LaneMask members) {
              return Decide{}(yes & members, members);
            });
          },
          3};
}

Semantics take_vote(Statement& statement) {
  if (statement.take("all")) return voting([](LaneMask yes, LaneMask all) { return yes == all; });
  if (statement.take("any")) return voting([](LaneMask yes, LaneMask) { return yes != 0; });
  if (statement.take("uni")) {
    return voting([](LaneMask yes, LaneMask all) { return yes == 0 || yes == all; });
  }
  statement.require({"ballot"});
  return voting([](LaneMask yes, LaneMask) { return yes; });
}

Instruction decode_vote(Statement& statement) {
  statement.require({"sync"});
  statement.take_type();
  return build_collective(statement, take_vote(statement));
}

template <class T>
void match_any(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Lanes& values = warp[instruction.operands[1]];
  set_results(warp, instruction, lanes, [&](unsigned lane, LaneMask members) {
    LaneMask equal = 0;
    for_each_lane(members, [&](unsigned other) {
      if (from_bits<T>(values[other]) == from_bits<T>(values[lane])) equal |= 1U << other;
    });
    return equal;
  });
}

Instruction decode_match(Statement& statement) {
  statement.require({"any", "sync"});
  const Handler handler = for_type<uint32_t, std::uint64_t>(
      statement.take_type(), []<class T>(T) -> Handler { return match_any<T>; });
  return build_collective(statement, {handler, 3});
}

template <class T, class Combine>
Handler reducing(Combine) {
  return [](Warp& warp, const Instruction& instruction, LaneMask lanes) {
    const Lanes& values = warp[instruction.operands[1]];
    set_results(warp, instruction, lanes, [&](unsigned lane, LaneMask members) {
      T result = from_bits<T>(values[lane]);
      for_each_lane(members & ~(1U << lane), [&](unsigned other) {
        result = Combine{}(result, from_bits<T>(values[other]));
      });
      return result;
    });
  };
}

Instruction decode_redux(Statement& statement) {
  statement.require({"sync"});
  const Handler handler = for_type<uint32_t, int>(statement.take_type(), [&]<class T>(T) {
    if (statement.take("min")) return reducing<T>([](T a, T b) { return std::min(a, b); });
    if (statement.take("max")) return reducing<T>([](T a, T b) { return std::max(a, b); });
    if (statement.take("and")) return reducing<uint32_t>(std::bit_and{});
    if (statement.take("or")) return reducing<uint32_t>(std::bit_or{});
    if (statement.take("xor")) return reducing<uint32_t>(std::bit_xor{});
    statement.require({"add"});
    return reducing<uint32_t>(std::plus{});
  });
  Instruction instruction = build_collective(statement, {handler, 3});
  instruction.architecture = 80;
  return instruction;
}

Instruction decode_activemask(Statement& statement) {
  statement.require({"b32"});
  return statement.build({[](Warp& warp, const Instruction& instruction, LaneMask lanes) {
                            broadcast(warp[instruction.operands[0]], lanes, lanes);
                          },
                          1});
}

// Of the warp-level instructions only `bar.warp.sync` orders memory accesses. A shuffle does not.
void synchronize_warp(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for (LaneMask rest = lanes; rest != 0;) {
    const auto group = from_bits<LaneMask>(warp[instruction.members][first_lane(rest)]);
    warp.operation.ordering().synchronize_lanes(warp.first_thread / kWarpSize, group);
    rest &= ~group;
  }
}

// The block tallies the second operand before any warp leaves the barrier.
template <class Decide>
Semantics tallying(Decide) {
  return {[](Warp& warp, const Instruction& instruction, LaneMask lanes) {
            broadcast(warp[instruction.operands[0]], lanes, to_bits(Decide{}(warp.tally)));
          },
          2};
}

Semantics take_tally(Statement& statement) {
  statement.take_type();
  if (statement.take("popc")) return tallying([](BarrierTally tally) { return tally.votes; });
  if (statement.take("or")) return tallying([](BarrierTally tally) { return tally.votes > 0; });
  statement.require({"and"});
  return tallying([](BarrierTally tally) { return tally.votes == tally.threads; });
}

Instruction decode_bar(Statement& statement) {
  if (statement.take("warp")) {
    statement.require({"sync"});
    return build_collective(statement, {synchronize_warp, 1});
  }
  statement.take("cta");
  statement.take("aligned");
  const bool reduces = statement.take("red");
  if (!reduces) statement.require({"sync"});

  const int number = reduces ? 1 : 0;
  if (statement.operand(static_cast<std::size_t>(number)).literal != 0U) {
    throw UnsupportedPtx("only barrier 0 is implemented");
  }
  statement.operands().erase(statement.operands().begin() + number);
  Instruction instruction = statement.build(reduces ? take_tally(statement) : Semantics{});
  instruction.flow = Flow::barrier;
  return instruction;
}

Instruction decode_exit(Statement& statement) {
  Instruction instruction = statement.build({});
  instruction.flow = Flow::exit;
  return instruction;
}

void trap(Warp& warp, const Instruction&, LaneMask lanes) {
  throw Fault(FindingKind::trap, fmt::format("thread {} trapped or failed an assertion.",
                                             warp.first_thread + first_lane(lanes)));
}

Instruction decode_trap(Statement& statement) { return statement.build({trap, 0}); }

}  // namespace

OpcodeTable collective_opcodes() {
  return {
      {"activemask", decode_activemask},
      {"bar", decode_bar},
      {"barrier", decode_bar},
      {"exit", decode_exit},
      {"match", decode_match},
      {"redux", decode_redux},
      {"shfl", decode_shfl},
      {"trap", decode_trap},
      {"vote", decode_vote},
  };
}

}  // namespace reprise::emulator
