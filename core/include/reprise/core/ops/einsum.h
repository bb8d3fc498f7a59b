// Einstein summation.
#pragma once

#include <concepts>
#include <string_view>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise {

/// Multiplies the operands, and sums over the letters that the result lacks: "bij,bjk->bik".
/// Without "->", the result has the letters that occur once, in alphabetical order. "..." stands
/// for axes that broadcast, and a letter twice in one operand takes a diagonal.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

template <std::convertible_to<Tensor>... Operands>
Tensor einsum(std::string_view equation, const Operands&... operands) {
  return einsum(equation, std::vector<Tensor>{operands...});
}

}  // namespace reprise
