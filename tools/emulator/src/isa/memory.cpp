// PTX loads, stores, asynchronous copies (`cp.async`) and address conversions.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "isa/addressing.h"
#include "isa/lanewise.h"
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

constexpr unsigned kMaxVector = 4;

template <class T>
std::uint64_t element_bits(const std::byte* bytes, unsigned index) {
  T element;
  std::memcpy(&element, bytes + index * sizeof(T), sizeof(T));
  return to_bits(element);
}

template <class T>
void load(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const std::size_t size = instruction.count * sizeof(T);
  const Lanes addresses = generic_addresses(warp, instruction, instruction.count);
  warp.memory.count(Direction::load, addresses, lanes, size);
  for_each_lane(lanes, [&](unsigned lane) {
    const std::byte* bytes =
        warp.memory.read(addresses[lane], size, warp.first_thread + lane, instruction.access);
    for (unsigned i = 0; i < instruction.count; ++i) {
      warp[instruction.operands[i]][lane] = element_bits<T>(bytes, i);
    }
  });
}

// Small kernels consist largely of loads of named parameters, which all lanes share.
template <class T>
void load_parameter(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Address address =
      warp[instruction.operands[instruction.count]][0] + to_bits(instruction.offsets[0]);
  const std::byte* bytes =
      warp.memory.read(address, instruction.count * sizeof(T), 0, AccessKind::plain);
  for (unsigned i = 0; i < instruction.count; ++i) {
    broadcast(warp[instruction.operands[i]], lanes, element_bits<T>(bytes, i));
  }
}

template <class T>
void store(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Lanes addresses = generic_addresses(warp, instruction, 0);
  warp.memory.count(Direction::store, addresses, lanes, instruction.count * sizeof(T));
  for_each_lane(lanes, [&](unsigned lane) {
    std::array<T, kMaxVector> values{};
    for (unsigned i = 0; i < instruction.count; ++i) {
      values[i] = from_bits<T>(warp[instruction.operands[1 + i]][lane]);
    }
    warp.memory.write(addresses[lane], std::as_bytes(std::span(values).first(instruction.count)),
                      warp.first_thread + lane, instruction.access);
  });
}

// `choose(T{})` returns the handler for elements of type T.
template <class Choose>
Instruction build_transfer(Statement& statement, Choose choose) {
  const bool shared = take_space(statement);
  const bool atomic = !statement.take_any({"volatile", "relaxed"}).empty();
  statement.take_any({"cta", "gpu", "sys"});
  // Cache hints change no result.
  statement.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  statement.take_any({"L2::64B", "L2::128B", "L2::256B"});
  unsigned count = 1;
  if (statement.take("v2")) count = 2;
  if (statement.take("v4")) count = kMaxVector;

  Type type = statement.take_type();
  if (type.kind == Type::Kind::floating || type.size == 8) type.kind = Type::Kind::unsigned_integer;
  const Handler handler = for_type<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t,
                                   std::int8_t, std::int16_t, std::int32_t>(type, choose);
  Instruction instruction = statement.build({handler, count + 1});
  instruction.count = count;
  instruction.shared = shared;
  instruction.access = atomic ? AccessKind::atomic : AccessKind::plain;
  return instruction;
}

Instruction decode_ld(Statement& statement) {
  statement.take("nc");
  const bool is_parameter =
      (statement.operand(1).literal.value_or(0) & kWindowMask) == kParameterWindow;
  return build_transfer(
      statement, [&]<class T>(T) -> Handler { return is_parameter ? load_parameter<T> : load<T>; });
}

Instruction decode_st(Statement& statement) {
  return build_transfer(statement, []<class T>(T) -> Handler { return store<T>; });
}

// The source is read at once and the destination written as late as the program allows, so that a
// missing or miscounted wait is found.
void start_copy(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& operands = instruction.operands;
  const Lanes destinations = generic_addresses(warp[operands[0]], instruction.offsets[0], true);
  const Lanes sources = generic_addresses(warp[operands[1]], instruction.offsets[1], false);
  const unsigned size = instruction.count;
  LaneMask reading = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    const auto source_size = from_bits<std::uint32_t>(warp[operands[3]][lane]);
    if (source_size > size) {
      throw Fault(FindingKind::out_of_bounds, "the source of a cp.async is larger than the copy.");
    }
    if (source_size > 0) reading |= 1U << lane;
    PendingCopy copy{destinations[lane], {}, size, 0};
    const std::span bytes = std::span(copy.bytes).first(size);
    const unsigned thread = warp.first_thread + lane;
    warp.memory.read_prefix(sources[lane], size, bytes.first(source_size), thread);
    warp.memory.begin_write(copy.destination, bytes, thread);
    warp.pending_copies[lane].push_back(copy);
  });
  warp.memory.count(Direction::load, sources, reading, size);
  warp.memory.count(Direction::store, destinations, lanes, size);
}

void commit_copies(Warp& warp, const Instruction&, LaneMask lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    for (PendingCopy& copy : warp.pending_copies[lane]) ++copy.later_commits;
  });
}

// Completes the copies that at least `count` commits have followed.
void complete_copies(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    auto& copies = warp.pending_copies[lane];
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->later_commits >= instruction.count; ++copy) {
      warp.memory.write(copy->destination, std::span(copy->bytes).first(copy->size),
                        warp.first_thread + lane, AccessKind::plain);
    }
    copies.erase(copies.begin(), copy);
  });
}

unsigned literal_operand(Statement& statement, std::size_t index) {
  const auto literal = statement.operand(index).literal;
  if (!literal) throw UnsupportedPtx("expected a constant operand");
  return from_bits<unsigned>(*literal);
}

Instruction decode_cp(Statement& statement) {
  const auto build = [&](Semantics semantics, unsigned count) {
    Instruction instruction = statement.build(semantics);
    instruction.count = count;
    instruction.architecture = 80;
    return instruction;
  };
  statement.require({"async"});
  if (statement.take("commit_group")) return build({commit_copies, 0}, 0);
  if (statement.take("wait_all")) return build({complete_copies, 0}, 0);
  if (statement.take("wait_group")) {
    return build({complete_copies, 1}, literal_operand(statement, 0) + 1);
  }
  take_shared(statement);
  statement.require({"global"});
  statement.take_any({"ca", "cg"});
  statement.take_any({"L2::64B", "L2::128B", "L2::256B"});
  const unsigned size = literal_operand(statement, 2);
  if (statement.operands().size() == 3) statement.append(statement.slots().literal(size));
  if (statement.operand(3).is_predicate) throw UnsupportedPtx("ignore-src is not implemented");
  return build({start_copy, 4}, size);
}

Instruction decode_cvta(Statement& statement) {
  const bool to_space = statement.take("to");
  statement.require({"u64"});
  if (!take_space(statement)) return statement.build(lanewise([](Address a) { return a; }));
  if (to_space) return statement.build(lanewise([](Address a) { return a - kSharedWindow; }));
  return statement.build(lanewise([](std::uint32_t a) { return a + kSharedWindow; }));
}

Instruction decode_isspacep(Statement& statement) {
  Address window = 0;
  if (take_shared(statement)) {
    window = kSharedWindow;
  } else if (statement.take("local")) {
    window = kLocalWindow;
  } else {
    statement.require({"global"});
  }
  statement.append(statement.slots().literal(window));
  return statement.build(lanewise([](Address a, Address in) { return (a & kWindowMask) == in; }));
}

}  // namespace

OpcodeTable memory_opcodes() {
  return {{"cp", decode_cp}, {"cvta", decode_cvta}, {"isspacep", decode_isspacep},
          {"ld", decode_ld}, {"ldu", decode_ld},    {"st", decode_st}};
}

}  // namespace reprise::emulator
