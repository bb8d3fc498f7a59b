// The table of vectorised loops, one for each element-wise function.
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
  /// As `run`, where the first or the second argument is one number. Only + - * / have these, since
  /// staging that number would double their time.
  std::array<decltype(run), 2> run_with_single = {};
};

/// The loop of a function, for the instruction set in use.
const ElementwiseLoop& elementwise_loop(int function);

}  // namespace reprise::detail::cpu
