// What is known of each element-wise function from its id alone.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail::fn {

struct Signature {
  std::size_t arity;
  std::array<DType, kMaxArguments> types;
  /// Whether a chain on a GPU may hold it. That has 32 bits for a value, and no stack, which the
  /// range reduction of a sine needs. A remainder would cost the others registers.
  bool is_interpreted;
};

template <class F, class Result, class... Args>
constexpr Signature signature_of(Result (*)(Args...)) {
  constexpr bool kIsPeriodic = std::is_same_v<F, Sin> || std::is_same_v<F, Sin::Gradient> ||
                               std::is_same_v<F, Cos> || std::is_same_v<F, Cos::Gradient> ||
                               std::is_same_v<F, Remainder<float>> ||
                               std::is_same_v<F, Remainder<std::int32_t>>;
  constexpr bool kIsNarrow = ((sizeof(Result) <= 4) && ... && (sizeof(Args) <= 4));
  return {sizeof...(Args), {dtype_of<Args>...}, kIsNarrow && !kIsPeriodic};
}

template <class... F>
constexpr std::array<Signature, sizeof...(F)> signatures_of(List<F...>) {
  return {signature_of<F>(&F::apply)...};
}

inline constexpr auto kSignatures = signatures_of(Functions{});

}  // namespace reprise::detail::fn
