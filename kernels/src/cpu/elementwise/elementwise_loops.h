#pragma once

#include <array>
#include <cstdint>

#include "reprise/kernels/detail/elementwise.h"

namespace reprise::detail::cpu {

/// One function of fn::Functions over contiguous arrays, vectorised.
struct ElementwiseLoop {
  void (*run)(void* y, const void* const* x, std::int64_t count);
  int arity;
  std::array<DType, kMaxArguments> argument_types;
};

/// For the instruction set in use.
const ElementwiseLoop& elementwise_loop(int function);

}  // namespace reprise::detail::cpu
