// Ops that copy elements to other places: reversing, rotating and tiling axes, and triangles.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise {

Tensor flip(const Tensor& x, const Dims& dims);
/// Moves the elements on by a shift for each axis, and those that fall off the end to the start.
/// Without axes, it rolls x as a flat list.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {});
/// Tiles x so many times along each axis. Further counts make new axes in front.
Tensor repeat(const Tensor& x, const Dims& counts);

/// The last two axes' elements on and below a diagonal, and zeros above. Diagonal 1 is above the
/// main one.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// Those on and above a diagonal.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

}  // namespace reprise
