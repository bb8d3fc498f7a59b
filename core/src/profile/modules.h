// Which module a launch belongs to. Names are interned, so that a launch holds only a pointer.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "reprise/core/detail/access.h"
#include "reprise/core/detail/any_kernel.h"

namespace reprise::detail {

/// The module of a launch that writes to parameters.
inline constexpr const char* kOptimizerModule = "(optimizer)";

/// The module of a parameter that is a field of the model itself.
inline constexpr const char* kRootModule = "(model)";

/// A copy of `name` that lasts as long as the process. Past a few thousand names, all new ones
/// share one.
const char* intern(std::string_view name);

/// Notes that a parameter is about to be an operand.
void note_use(const std::shared_ptr<Cell>& cell);

/// The thread's scope, or else the module of the first parameter among the operands, or else "".
const char* module_of(AnyKernel& kernel);
const char* module_of(std::span<const Tensor> inputs);

}  // namespace reprise::detail
