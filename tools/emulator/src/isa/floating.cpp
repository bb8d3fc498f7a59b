// PTX floating-point arithmetic. The `.approx` instructions get the host's accurate result, which
// is within their documented error.
#include <cmath>
#include <limits>

#include "isa/lanewise.h"
#include "isa/opcodes.h"
#include "isa/rounding.h"

namespace reprise::emulator {
namespace {

// `choose(T{})` returns the instruction's function on scalars.
template <class Choose>
Instruction build_exact(Statement& statement, Choose choose) {
  return statement.build(for_floating(statement.take_type(), [&](auto zero) {
    return lanewise_with_ftz(statement, choose(zero));
  }));
}

template <class Choose>
Instruction build_rounded(Statement& statement, Choose choose) {
  return with_rounding(build_exact(statement, choose),
                       statement.take_any({"rn", "rz", "rm", "rp"}));
}

template <class Choose>
Instruction build_approximate(Statement& statement, Choose choose) {
  statement.require({"approx"});
  return build_exact(statement, choose);
}

Instruction decode_float_add(Statement& statement) {
  return build_rounded(statement, []<class T>(T) { return [](T a, T b) { return a + b; }; });
}

Instruction decode_float_sub(Statement& statement) {
  return build_rounded(statement, []<class T>(T) { return [](T a, T b) { return a - b; }; });
}

Instruction decode_float_mul(Statement& statement) {
  return build_rounded(statement, []<class T>(T) { return [](T a, T b) { return a * b; }; });
}

#ifdef __x86_64__
// Matrix products consist of `fma`, and baseline x86-64 makes a library call of each lane's fma.
[[gnu::target("fma")]] void fma_in_hardware(Warp& warp, const Instruction& instruction,
                                            LaneMask lanes) {
  const auto source = [&](std::size_t index, unsigned lane) {
    return from_bits<float>(warp[instruction.operands[index]][lane]);
  };
  Lanes results;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    results[lane] =
        to_bits(canonical(__builtin_fmaf(source(1, lane), source(2, lane), source(3, lane))));
  }
  assign(warp[instruction.operands[0]], lanes, results);
}
#endif

Instruction decode_fma(Statement& statement) {
#ifdef __x86_64__
  if (statement.is("fma.rn.f32") && __builtin_cpu_supports("fma")) {
    statement.require({"rn", "f32"});
    return statement.build({fma_in_hardware, 4});
  }
#endif
  return build_rounded(statement,
                       []<class T>(T) { return [](T a, T b, T c) { return std::fma(a, b, c); }; });
}

Instruction decode_float_div(Statement& statement) {
  statement.take_any({"approx", "full"});
  return build_rounded(statement, []<class T>(T) { return [](T a, T b) { return a / b; }; });
}

Instruction decode_rcp(Statement& statement) {
  statement.take("approx");
  return build_rounded(statement, []<class T>(T) { return [](T a) { return 1 / a; }; });
}

Instruction decode_sqrt(Statement& statement) {
  statement.take("approx");
  return build_rounded(statement, []<class T>(T) { return [](T a) { return std::sqrt(a); }; });
}

Instruction decode_rsqrt(Statement& statement) {
  return build_approximate(statement,
                           []<class T>(T) { return [](T a) { return 1 / std::sqrt(a); }; });
}

Instruction decode_ex2(Statement& statement) {
  return build_approximate(statement, []<class T>(T) { return [](T a) { return std::exp2(a); }; });
}

Instruction decode_lg2(Statement& statement) {
  return build_approximate(statement, []<class T>(T) { return [](T a) { return std::log2(a); }; });
}

Instruction decode_sin(Statement& statement) {
  return build_approximate(statement, []<class T>(T) { return [](T a) { return std::sin(a); }; });
}

Instruction decode_cos(Statement& statement) {
  return build_approximate(statement, []<class T>(T) { return [](T a) { return std::cos(a); }; });
}

Instruction decode_tanh(Statement& statement) {
  return build_approximate(statement, []<class T>(T) { return [](T a) { return std::tanh(a); }; });
}

Instruction decode_float_abs(Statement& statement) {
  return build_exact(statement, []<class T>(T) { return [](T a) { return std::abs(a); }; });
}

Instruction decode_float_neg(Statement& statement) {
  return build_exact(statement, []<class T>(T) { return [](T a) { return -a; }; });
}

// PTX's `copysign` takes the sign first, the opposite of C's.
Instruction decode_copysign(Statement& statement) {
  return statement.build(for_floating(statement.take_type(), []<class T>(T) {
    return lanewise([](T sign, T a) { return std::copysign(a, sign); });
  }));
}

// A NaN loses against a number unless `.NaN` is given, and -0 is less than +0.
template <bool kMaximum>
Instruction decode_extremum(Statement& statement) {
  const bool keeps_nan = statement.take("NaN");
  statement.append(statement.slots().literal(to_bits(keeps_nan)));
  Instruction instruction = build_exact(statement, []<class T>(T) {
    return [](T a, T b, bool keep_nan) {
      if (std::isnan(a)) return keep_nan ? a : b;
      if (std::isnan(b)) return keep_nan ? b : a;
      const bool a_is_less = a == b ? std::signbit(a) : a < b;
      return a_is_less == kMaximum ? b : a;
    };
  });
  if (keeps_nan) instruction.architecture = 80;
  return instruction;
}

Instruction decode_testp(Statement& statement) {
  const std::string_view test = statement.take_any({"finite", "infinite", "number", "notanumber"});
  statement.append(statement.slots().literal(to_bits(test == "finite" || test == "number")));
  statement.append(statement.slots().literal(to_bits(test == "infinite" || test == "number")));
  statement.append(statement.slots().literal(to_bits(test == "notanumber")));
  return build_exact(statement, []<class T>(T) {
    return [](T a, bool if_finite, bool if_infinite, bool if_nan) {
      if (std::isnan(a)) return if_nan;
      return std::isinf(a) ? if_infinite : if_finite;
    };
  });
}

}  // namespace

OpcodeTable floating_opcodes() {
  return {
      {"abs", decode_float_abs},
      {"add", decode_float_add},
      {"copysign", decode_copysign},
      {"cos", decode_cos},
      {"div", decode_float_div},
      {"ex2", decode_ex2},
      {"fma", decode_fma},
      {"lg2", decode_lg2},
      {"mad", decode_fma},
      {"max", decode_extremum<true>},
      {"min", decode_extremum<false>},
      {"mul", decode_float_mul},
      {"neg", decode_float_neg},
      {"rcp", decode_rcp},
      {"rsqrt", decode_rsqrt},
      {"sin", decode_sin},
      {"sqrt", decode_sqrt},
      {"sub", decode_float_sub},
      {"tanh", decode_tanh},
      {"testp", decode_testp},
  };
}

}  // namespace reprise::emulator
