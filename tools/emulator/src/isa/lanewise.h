// Turns a lambda on scalars into the handler of an instruction:
//
//   lanewise([](float a, float b) { return a + b; })
//
// The lambda's signature gives the types of the operands. Several results come as a std::array.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "device/warp.h"
#include "isa/statement.h"

namespace reprise::emulator {

template <class T>
T flush_subnormal(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::abs(x) < std::numeric_limits<T>::min()) return std::copysign(T{0}, x);
  }
  return x;
}

/// Float32 arithmetic keeps neither the sign nor the payload of a NaN.
template <class T>
T canonical(T x) {
  if constexpr (std::is_same_v<T, float>) {
    if (std::isnan(x)) return std::bit_cast<float>(0x7fffffff);
  }
  return x;
}

/// What an instruction does to floats, beyond its function.
enum class FloatRule : std::uint8_t { keep_bits, canonical_nan, canonical_nan_and_flush };

namespace detail {

template <class T>
std::array<T, 1> as_array(T result) {
  return {result};
}

template <class T, std::size_t kCount>
std::array<T, kCount> as_array(std::array<T, kCount> results) {
  return results;
}

template <class Function, FloatRule kRule, class Signature = decltype(&Function::operator())>
struct Lanewise;

template <class Function, FloatRule kRule, class Result, class... Arguments>
struct Lanewise<Function, kRule, Result (Function::*)(Arguments...) const> {
  static constexpr std::size_t kResults = std::tuple_size_v<decltype(as_array(Result{}))>;
  static constexpr std::size_t kOperands = kResults + sizeof...(Arguments);

  template <class T>
  static T flush(T x) {
    return kRule == FloatRule::canonical_nan_and_flush ? flush_subnormal(x) : x;
  }

  template <class T>
  static T finish(T result) {
    return kRule == FloatRule::keep_bits ? result : canonical(flush(result));
  }

  template <std::size_t... kIndex>
  static auto evaluate(const Warp& warp, const Instruction& instruction, unsigned lane,
                       std::index_sequence<kIndex...>) {
    return as_array(Function{}(
        flush(from_bits<Arguments>(warp[instruction.operands[kResults + kIndex]][lane]))...));
  }

  static void execute(Warp& warp, const Instruction& instruction, LaneMask lanes) {
    // Results pass through a local array, which cannot alias a source, so the loop vectorises.
    std::array<Lanes, kResults> results;
    const auto compute = [&](unsigned lane) {
      const auto values =
          evaluate(warp, instruction, lane, std::index_sequence_for<Arguments...>{});
      for (std::size_t i = 0; i < kResults; ++i) results[i][lane] = to_bits(finish(values[i]));
    };
    if (lanes == kAllLanes) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) compute(lane);
      for (std::size_t i = 0; i < kResults; ++i) warp[instruction.operands[i]] = results[i];
      return;
    }
    for_each_lane(lanes, [&](unsigned lane) {
      compute(lane);
      for (std::size_t i = 0; i < kResults; ++i) {
        warp[instruction.operands[i]][lane] = results[i][lane];
      }
    });
  }
};

}  // namespace detail

template <FloatRule kRule = FloatRule::keep_bits, class Function>
constexpr Semantics lanewise(Function) {
  using Implementation = detail::Lanewise<Function, kRule>;
  return {Implementation::execute, Implementation::kOperands};
}

/// `lanewise` for arithmetic. Takes `.ftz`, which flushes subnormal operands and results to zero.
template <class Function>
Semantics lanewise_with_ftz(Statement& statement, Function function) {
  return statement.take("ftz") ? lanewise<FloatRule::canonical_nan_and_flush>(function)
                               : lanewise<FloatRule::canonical_nan>(function);
}

/// Returns `choose(T{})` for the one among the C++ types that matches a PTX type.
template <class T, class... Others, class Choose>
auto for_type(Type type, Choose choose) {
  if (type == Type::of<T>()) return choose(T{});
  if constexpr (sizeof...(Others) > 0) {
    return for_type<Others...>(type, choose);
  } else {
    throw UnsupportedPtx("not implemented for this type");
  }
}

template <class Choose>
auto for_integer(Type type, Choose choose) {
  return for_type<std::uint16_t, std::uint32_t, std::uint64_t, std::int16_t, std::int32_t,
                  std::int64_t>(type, choose);
}

template <class Choose>
auto for_floating(Type type, Choose choose) {
  return for_type<float, double>(type, choose);
}

}  // namespace reprise::emulator
