// PTX moves, logic, shifts and bit-field instructions.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "isa/lanewise.h"
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

uint64_t low_bits(uint32_t count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

uint64_t join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// For instructions that treat every type alike.
template <class Function>
Instruction build_untyped(Statement& statement, Function function) {
  statement.take_type();
  return statement.build(lanewise(function));
}

template <class Choose>
Instruction build_for_word(Statement& statement, Choose choose) {
  return statement.build(
      for_type<uint32_t, uint64_t, std::int32_t, std::int64_t>(statement.take_type(), choose));
}

template <class Part, std::size_t kCount>
Semantics unpack() {
  return lanewise([](uint64_t whole) {
    std::array<Part, kCount> parts{};
    for (std::size_t i = 0; i < kCount; ++i) parts[i] = from_bits<Part>(whole >> (i * kBits<Part>));
    return parts;
  });
}

template <class Part>
Semantics pack_two() {
  return lanewise([](Part low, Part high) { return uint64_t{high} << kBits<Part> | low; });
}

template <class Part>
Semantics pack_four() {
  return lanewise([](Part a, Part b, Part c, Part d) {
    return ((uint64_t{d} << kBits<Part> | c) << kBits<Part> | b) << kBits<Part> | a;
  });
}

// `mov` also packs `{a, b}` into a register, and unpacks one.
Instruction decode_mov(Statement& statement) {
  const std::size_t results = statement.operand(0).slots.size();
  const std::size_t parts = std::max(results, statement.operand(1).slots.size());
  if (parts == 1) return build_untyped(statement, [](uint64_t a) { return a; });
  const Type part{Type::Kind::unsigned_integer, statement.take_type().size / parts};
  return statement.build(for_type<std::uint8_t, uint16_t, uint32_t>(part, [&]<class T>(T) {
    if constexpr (sizeof(T) < 4) {
      if (parts == 4) return results == 1 ? pack_four<T>() : unpack<T, 4>();
    }
    return results == 1 ? pack_two<T>() : unpack<T, 2>();
  }));
}

Instruction decode_selp(Statement& statement) {
  return build_untyped(statement, [](uint64_t a, uint64_t b, bool c) { return c ? a : b; });
}

Instruction decode_and(Statement& statement) {
  return build_untyped(statement, [](uint64_t a, uint64_t b) { return a & b; });
}

Instruction decode_or(Statement& statement) {
  return build_untyped(statement, [](uint64_t a, uint64_t b) { return a | b; });
}

Instruction decode_xor(Statement& statement) {
  return build_untyped(statement, [](uint64_t a, uint64_t b) { return a ^ b; });
}

Instruction decode_not(Statement& statement) {
  return build_untyped(statement, [](uint64_t a) { return ~a; });
}

// Unlike in C++, shifting by the width or more is defined: every bit leaves.
Instruction decode_shl(Statement& statement) {
  return build_untyped(statement, [](uint64_t a, uint32_t by) { return by < 64 ? a << by : 0; });
}

Instruction decode_shr(Statement& statement) {
  return statement.build(for_integer(statement.take_type(), []<class T>(T) {
    return lanewise([](T a, uint32_t by) {
      if (std::is_unsigned_v<T> && by >= kBits<T>) return T{0};
      return static_cast<T>(a >> std::min(by, kBits<T> - 1));
    });
  }));
}

// A funnel shift: `high` and `low` shift as one, and the result is one half.
Instruction decode_shf(Statement& statement) {
  const bool left = statement.take_any({"l", "r"}) == "l";
  const bool clamps = statement.take_any({"clamp", "wrap"}) == "clamp";
  statement.require({"b32"});
  statement.append(statement.slots().literal(to_bits(left)));
  statement.append(statement.slots().literal(to_bits(clamps)));
  return statement.build(
      lanewise([](uint32_t low, uint32_t high, uint32_t by, bool to_left, bool clamp) {
        by = clamp ? std::min(by, 32U) : by % 32;
        return join(low, high) >> (to_left ? 32 - by : by);
      }));
}

Instruction decode_popc(Statement& statement) {
  return build_for_word(statement, []<class T>(T) {
    return lanewise([](std::make_unsigned_t<T> a) { return std::popcount(a); });
  });
}

Instruction decode_clz(Statement& statement) {
  return build_for_word(statement, []<class T>(T) {
    return lanewise([](std::make_unsigned_t<T> a) { return std::countl_zero(a); });
  });
}

Instruction decode_brev(Statement& statement) {
  return build_for_word(statement, []<class T>(T) {
    return lanewise([](uint64_t a) {
      uint64_t reversed = 0;
      for (uint32_t bit = 0; bit < kBits<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  });
}

// The highest bit that differs from the sign: its position, or its distance from the top.
Instruction decode_bfind(Statement& statement) {
  statement.append(statement.slots().literal(to_bits(statement.take("shiftamt"))));
  return build_for_word(statement, []<class T>(T) {
    return lanewise([](T a, bool from_top) {
      const uint64_t bits = std::cmp_less(a, 0) ? ~to_bits(a) : to_bits(a);
      const uint32_t position = static_cast<uint32_t>(std::bit_width(bits)) - 1;
      return bits != 0 && from_top ? kBits<T> - 1 - position : position;
    });
  });
}

Instruction decode_bfe(Statement& statement) {
  return build_for_word(statement, []<class T>(T) {
    return lanewise([](T a, std::uint8_t position, std::uint8_t length) -> uint64_t {
      if (length == 0 || (std::is_unsigned_v<T> && position >= kBits<T>)) return 0;
      const uint64_t field = to_bits(a >> std::min<uint32_t>(position, kBits<T> - 1));
      const bool negative = std::is_signed_v<T> && (field >> std::min(length - 1, 63) & 1) != 0;
      return negative ? field | ~low_bits(length) : field & low_bits(length);
    });
  });
}

Instruction decode_bfi(Statement& statement) {
  return build_untyped(statement,
                       [](uint64_t field, uint64_t a, std::uint8_t position, std::uint8_t length) {
                         if (position >= 64) return a;
                         const uint64_t mask = low_bits(length) << position;
                         return (a & ~mask) | (field << position & mask);
                       });
}

// Each nibble of `selectors` picks one of eight bytes; its top bit asks for that byte's sign.
Instruction decode_prmt(Statement& statement) {
  return build_untyped(statement, [](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    for (uint32_t i = 0; i < 4; ++i, selectors >>= 4) {
      uint32_t byte = from_bits<std::uint8_t>(join(low, high) >> (selectors & 7) * 8);
      if ((selectors & 8) != 0) byte = (byte >> 7) * 0xff;
      result |= byte << i * 8;
    }
    return result;
  });
}

}  // namespace

OpcodeTable bit_opcodes() {
  return {
      {"and", decode_and},   {"bfe", decode_bfe},   {"bfi", decode_bfi},   {"bfind", decode_bfind},
      {"brev", decode_brev}, {"clz", decode_clz},   {"mov", decode_mov},   {"not", decode_not},
      {"or", decode_or},     {"popc", decode_popc}, {"prmt", decode_prmt}, {"selp", decode_selp},
      {"shf", decode_shf},   {"shl", decode_shl},   {"shr", decode_shr},   {"xor", decode_xor},
  };
}

}  // namespace reprise::emulator
