// PTX atomics and memory fences.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "isa/addressing.h"
#include "isa/lanewise.h"
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

// The operands are the old value, the address, and the two arguments of `Update`.
template <class T, class Update>
void update(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Lanes addresses = generic_addresses(warp, instruction, 1);
  warp.memory.count(Direction::store, addresses, lanes, sizeof(T));
  for_each_lane(lanes, [&](unsigned lane) {
    const unsigned thread = warp.first_thread + lane;
    T old;
    std::memcpy(&old, warp.memory.read(addresses[lane], sizeof(T), thread, AccessKind::atomic),
                sizeof(T));
    const T updated = Update{}(old, from_bits<T>(warp[instruction.operands[2]][lane]),
                               from_bits<T>(warp[instruction.operands[3]][lane]));
    warp.memory.write(addresses[lane], std::as_bytes(std::span(&updated, 1)), thread,
                      instruction.access);
    warp[instruction.operands[0]][lane] = to_bits(old);
  });
}

template <class T, class Update>
Handler updating(Update) {
  return update<T, Update>;
}

template <class T>
Handler take_integer_update(Statement& statement) {
  if (statement.take("add")) {
    return updating<T>([](T old, T b, T) { return from_bits<T>(to_bits(old) + to_bits(b)); });
  }
  if (statement.take("min")) return updating<T>([](T old, T b, T) { return std::min(old, b); });
  if (statement.take("max")) return updating<T>([](T old, T b, T) { return std::max(old, b); });
  if constexpr (std::is_unsigned_v<T>) {
    if (statement.take("and")) return updating<T>([](T old, T b, T) { return old & b; });
    if (statement.take("or")) return updating<T>([](T old, T b, T) { return old | b; });
    if (statement.take("xor")) return updating<T>([](T old, T b, T) { return old ^ b; });
    if (statement.take("exch")) return updating<T>([](T, T b, T) { return b; });
    if (statement.take("cas"))
      return updating<T>([](T old, T b, T c) { return old == b ? c : old; });
    if (statement.take("inc")) {
      return updating<T>([](T old, T limit, T) { return old >= limit ? 0 : old + 1; });
    }
    if (statement.take("dec")) {
      return updating<T>(
          [](T old, T limit, T) { return old == 0 || old > limit ? limit : old - 1; });
    }
  }
  throw UnsupportedPtx("unknown atomic operation");
}

Handler take_update(Statement& statement, bool shared) {
  const Type type = statement.take_type();
  if (type.kind != Type::Kind::floating) {
    return for_type<std::uint32_t, std::uint64_t, std::int32_t, std::int64_t>(
        type, [&]<class T>(T) { return take_integer_update<T>(statement); });
  }
  statement.require({"add"});
  if (type == Type::of<float>() && !shared) {  // In global memory it flushes subnormals.
    return updating<float>([](float old, float b, float) {
      return flush_subnormal(flush_subnormal(old) + flush_subnormal(b));
    });
  }
  return for_floating(
      type, []<class T>(T) { return updating<T>([](T old, T b, T) { return old + b; }); });
}

Instruction decode_atom(Statement& statement) {
  const bool shared = take_space(statement);
  statement.take("relaxed");
  statement.take_any({"cta", "gpu", "sys"});
  const bool compares = statement.operands().size() == 4;
  if (!compares) statement.append(statement.slots().literal(0));
  Instruction instruction = statement.build({take_update(statement, shared), 4});
  instruction.shared = shared;
  instruction.access = compares ? AccessKind::compare_and_swap : AccessKind::atomic;
  return instruction;
}

// An `atom` without a result.
Instruction decode_red(Statement& statement) {
  auto& operands = statement.operands();
  operands.emplace(operands.begin())->slots = {statement.slots().sink()};
  return decode_atom(statement);
}

Instruction decode_fence(Statement& statement) {
  statement.take_any({"sc", "acq_rel"});
  if (statement.take("cta"))
    return statement.build({[](Warp&, const Instruction&, LaneMask) {}, 0});
  statement.take_any({"gl", "gpu", "sys"});
  return statement.build(
      {[](Warp& warp, const Instruction&, LaneMask) { warp.operation.ordering().publish(); }, 0});
}

}  // namespace

OpcodeTable atomic_opcodes() {
  return {{"atom", decode_atom},
          {"fence", decode_fence},
          {"membar", decode_fence},
          {"red", decode_red}};
}

}  // namespace reprise::emulator
