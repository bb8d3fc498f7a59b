// PTX conversions (`cvt`), and comparisons (`setp`), which convert two numbers to a predicate.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "device/bfloat16.h"
#include "device/tf32.h"
#include "isa/lanewise.h"
#include "isa/opcodes.h"
#include "isa/rounding.h"

namespace reprise::emulator {
namespace {

template <class Choose>
Semantics for_any_integer(Type type, Choose choose) {
  if (type.size > 1) return for_integer(type, choose);
  return for_type<std::uint8_t, std::int8_t>(type, choose);
}

// Rounds in the current mode, and saturates.
template <class To, class From>
To to_integer(From x) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(x)) {
    const bool is_wide = sizeof(From) == 8 || sizeof(To) == 8;
    return from_bits<To>(is_wide ? std::uint64_t{1} << (8 * sizeof(To) - 1) : 0);
  }
  const From whole = std::nearbyint(x);
  if (whole <= static_cast<From>(Limits::min())) return Limits::min();
  if (whole >= std::ldexp(From{1}, Limits::digits)) return Limits::max();
  return static_cast<To>(whole);
}

Semantics from_integer(Type to, Type from) {
  return for_any_integer(from, [&]<class From>(From) {
    const auto cast = []<class To>(To) {
      return lanewise([](From x) { return static_cast<To>(x); });
    };
    if (to.kind == Type::Kind::floating) return for_floating(to, cast);
    return for_any_integer(to, cast);
  });
}

template <class From>
Semantics from_floating(Statement& statement, Type to, bool to_whole) {
  if (to.kind != Type::Kind::floating) {
    return for_any_integer(to, [&]<class To>(To) {
      return lanewise_with_ftz(statement, [](From x) { return to_integer<To>(x); });
    });
  }
  if (to_whole) return lanewise_with_ftz(statement, [](From x) { return std::nearbyint(x); });
  if (to == Type::of<From>() && statement.take("sat")) {
    return lanewise_with_ftz(statement, [](From x) { return x > 0 ? std::min<From>(x, 1) : 0; });
  }
  return for_floating(to, [&]<class To>(To) {
    return lanewise_with_ftz(statement, [](From x) { return static_cast<To>(x); });
  });
}

Instruction decode_cvt(Statement& statement) {
  if (statement.take("tf32")) {
    statement.require({"rna", "f32"});
    Instruction instruction = statement.build(lanewise([](float x) { return round_to_tf32(x); }));
    instruction.architecture = 80;
    return instruction;
  }
  if (statement.take("bf16x2")) {
    statement.require({"rn", "f32"});
    Instruction instruction = statement.build(lanewise([](float high, float low) {
      return std::uint32_t{to_bfloat16(high)} << 16 | to_bfloat16(low);
    }));
    instruction.architecture = 80;
    return instruction;
  }
  const Type to = statement.take_type();
  const Type from = statement.take_type();
  const std::string_view rounding =
      statement.take_any({"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"});
  if (from.kind != Type::Kind::floating) {
    return with_rounding(statement.build(from_integer(to, from)), rounding);
  }
  const Semantics semantics = for_floating(from, [&]<class From>(From) {
    return from_floating<From>(statement, to, rounding.ends_with('i'));
  });
  return with_rounding(statement.build(semantics), rounding);
}

// A comparison is the set of relations that it accepts.
constexpr unsigned kLess = 1;
constexpr unsigned kEqual = 2;
constexpr unsigned kGreater = 4;
constexpr unsigned kUnordered = 8;

constexpr auto kComparisons = std::to_array<std::pair<std::string_view, unsigned>>({
    {"eq", kEqual},
    {"ne", kLess | kGreater},
    {"lt", kLess},
    {"le", kLess | kEqual},
    {"gt", kGreater},
    {"ge", kGreater | kEqual},
    {"lo", kLess},
    {"ls", kLess | kEqual},
    {"hi", kGreater},
    {"hs", kGreater | kEqual},
    {"equ", kUnordered | kEqual},
    {"neu", kUnordered | kLess | kGreater},
    {"ltu", kUnordered | kLess},
    {"leu", kUnordered | kLess | kEqual},
    {"gtu", kUnordered | kGreater},
    {"geu", kUnordered | kGreater | kEqual},
    {"num", kLess | kEqual | kGreater},
    {"nan", kUnordered},
});

template <class T>
constexpr auto kCompare = [](T a, T b, unsigned accepted) {
  const unsigned relation = (a < b ? kLess : 0) | (a == b ? kEqual : 0) | (a > b ? kGreater : 0);
  return ((relation != 0 ? relation : kUnordered) & accepted) != 0;
};

Instruction decode_setp(Statement& statement) {
  for (const auto& [name, accepted] : kComparisons) {
    if (statement.take(name)) statement.append(statement.slots().literal(accepted));
  }
  const Type type = statement.take_type();
  if (type.kind != Type::Kind::floating) {
    return statement.build(for_integer(type, []<class T>(T) { return lanewise(kCompare<T>); }));
  }
  return statement.build(
      for_floating(type, [&]<class T>(T) { return lanewise_with_ftz(statement, kCompare<T>); }));
}

}  // namespace

OpcodeTable conversion_opcodes() { return {{"cvt", decode_cvt}, {"setp", decode_setp}}; }

}  // namespace reprise::emulator
