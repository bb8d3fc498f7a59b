// The operands that a GPU's kernel takes in float32 or in bfloat16, at the caller's choice.
//
// Ops always give float32. A plan stores a tensor in 16 bits where that changes no result: see
// core/src/compile/narrowing.cpp. A kernel takes part by listing such operands in `narrowable()`.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// Whether an operand's values are rounded to bfloat16 even where they are stored as float32.
enum class Rounding : std::uint8_t {
  never,
  in_registers,  ///< As they are loaded or stored.
  by_copy,       ///< In a pass of their own, through the scratch. The operand leaves no gaps.
};

inline Rounding in_registers_if(bool rounds) {
  return rounds ? Rounding::in_registers : Rounding::never;
}

struct Narrowable {
  const View* view;  ///< Inside the kernel. It may have been left out.
  Rounding rounding = Rounding::never;
};

using Narrowables = std::vector<Narrowable>;

/// With fewer elements in all its operands, a product gains less than its copies cost.
inline constexpr std::int64_t kLeastElementsToNarrow = 1 << 16;

/// What the copies add to a kernel's traffic: each is written once and read once.
inline std::int64_t bytes_of_copies(const Narrowables& operands) {
  std::int64_t bytes = 0;
  for (const auto& [view, rounding] : operands) {
    if (rounding == Rounding::by_copy && view->dtype == DType::float32) bytes += view->bytes();
  }
  return bytes;
}

}  // namespace reprise::detail
