#pragma once

#include <span>
#include <string>

#include "reprise/kernels/dims.h"

namespace reprise::detail {

/// Throws if float32 would lose what tells the values apart, as with time stamps or ids, in the
/// whole array or in one row or column of it. The values are in row-major order, and `what` names
/// the file and the tensor.
void require_spread_survives_float32(std::span<const double> values, const Shape& shape,
                                     const std::string& what);

}  // namespace reprise::detail
