// PTX integer arithmetic.
#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "isa/lanewise.h"
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

using std::uint64_t;

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

// Holds the whole product of two T.
template <class T>
using Wide =
    std::conditional_t<sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, Int128, Uint128>,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, uint64_t>>;

template <class T>
uint64_t wide_product(T a, T b) {
  return static_cast<uint64_t>(static_cast<Wide<T>>(a) * b);
}

template <class T>
uint64_t high_product(T a, T b) {
  return static_cast<uint64_t>(static_cast<Wide<T>>(a) * b >> (8 * sizeof(T)));
}

// The sum, and the carry out of it.
template <class T>
std::array<uint64_t, 2> add_with_carry(uint64_t a, uint64_t b, bool carry) {
  using Unsigned = std::make_unsigned_t<T>;
  const Uint128 sum = Uint128{from_bits<Unsigned>(a)} + from_bits<Unsigned>(b) + to_bits(carry);
  return {static_cast<uint64_t>(sum), static_cast<uint64_t>(sum >> (8 * sizeof(T)))};
}

// Gives the statement the carry flag as a second result (with `.cc`) and a last source (`addc`,
// `subc`, `madc`), unless it uses neither.
bool add_carry_operands(Statement& statement) {
  const bool carry_in = statement.name().ends_with('c');
  const bool carry_out = statement.take("cc");
  if (!carry_in && !carry_out) return false;
  SlotAllocator& slots = statement.slots();
  statement.operand(0).slots.push_back(carry_out ? slots.carry() : slots.sink());
  statement.append(carry_in ? slots.carry() : slots.literal(0));
  return true;
}

template <class Choose>
Instruction build_integer(Statement& statement, Choose choose) {
  return statement.build(for_integer(statement.take_type(), choose));
}

// For results that wrap, and so do not depend on the type.
Instruction build_wrapping(Statement& statement, Semantics semantics) {
  return build_integer(statement, [=](auto) { return semantics; });
}

Instruction decode_add(Statement& statement) {
  if (!add_carry_operands(statement)) {
    return build_wrapping(statement, lanewise([](uint64_t a, uint64_t b) { return a + b; }));
  }
  return build_integer(statement, []<class T>(T) {
    return lanewise(
        [](uint64_t a, uint64_t b, bool carry) { return add_with_carry<T>(a, b, carry); });
  });
}

Instruction decode_sub(Statement& statement) {
  if (!add_carry_operands(statement)) {
    return build_wrapping(statement, lanewise([](uint64_t a, uint64_t b) { return a - b; }));
  }
  return build_integer(statement, []<class T>(T) {
    return lanewise([](uint64_t a, uint64_t b, bool borrow) {
      const auto [difference, carry] = add_with_carry<T>(a, ~b, !borrow);
      return std::array{difference, carry ^ 1};
    });
  });
}

Instruction decode_mad(Statement& statement) {
  if (add_carry_operands(statement)) {
    const bool high = statement.take_any({"hi", "lo"}) == "hi";
    statement.append(statement.slots().literal(to_bits(high)));
    return build_integer(statement, []<class T>(T) {
      return lanewise([](T a, T b, uint64_t c, bool carry, bool high_half) {
        return add_with_carry<T>(high_half ? high_product(a, b) : wide_product(a, b), c, carry);
      });
    });
  }
  if (statement.take("hi")) {
    return build_integer(statement, []<class T>(T) {
      return lanewise([](T a, T b, uint64_t c) { return high_product(a, b) + c; });
    });
  }
  if (statement.take("wide")) {
    return build_integer(statement, []<class T>(T) {
      return lanewise([](T a, T b, uint64_t c) { return wide_product(a, b) + c; });
    });
  }
  statement.require({"lo"});
  return build_wrapping(statement,
                        lanewise([](uint64_t a, uint64_t b, uint64_t c) { return a * b + c; }));
}

Instruction decode_mul(Statement& statement) {
  statement.append(statement.slots().literal(0));
  return decode_mad(statement);
}

// PTX leaves division by zero unspecified, but it does not trap, and neither does overflow.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return from_bits<T>(0 - to_bits(a));
  return static_cast<T>(a / b);
}

Instruction decode_div(Statement& statement) {
  return build_integer(
      statement, []<class T>(T) { return lanewise([](T a, T b) { return quotient(a, b); }); });
}

Instruction decode_rem(Statement& statement) {
  return build_integer(statement, []<class T>(T) {
    return lanewise([](T a, T b) { return to_bits(a) - to_bits(quotient(a, b)) * to_bits(b); });
  });
}

Instruction decode_min(Statement& statement) {
  return build_integer(
      statement, []<class T>(T) { return lanewise([](T a, T b) { return std::min(a, b); }); });
}

Instruction decode_max(Statement& statement) {
  return build_integer(
      statement, []<class T>(T) { return lanewise([](T a, T b) { return std::max(a, b); }); });
}

Instruction decode_neg(Statement& statement) {
  return build_wrapping(statement, lanewise([](uint64_t a) { return 0 - a; }));
}

Instruction decode_abs(Statement& statement) {
  return build_integer(statement, []<class T>(T) {
    return lanewise([](std::make_signed_t<T> a) { return a < 0 ? 0 - to_bits(a) : to_bits(a); });
  });
}

}  // namespace

OpcodeTable integer_opcodes() {
  return {
      {"abs", decode_abs},  {"add", decode_add},  {"addc", decode_add}, {"div", decode_div},
      {"mad", decode_mad},  {"madc", decode_mad}, {"max", decode_max},  {"min", decode_min},
      {"mul", decode_mul},  {"neg", decode_neg},  {"rem", decode_rem},  {"sub", decode_sub},
      {"subc", decode_sub},
  };
}

}  // namespace reprise::emulator
