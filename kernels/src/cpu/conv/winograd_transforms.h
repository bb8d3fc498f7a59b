// The transforms of Winograd's convolution F(m, r), which gets m by m outputs of an r by r filter
// from (m + r - 1)^2 products: y = A^T [(G w G^T) * (B^T x B)] A.
#pragma once

#include <cstdint>

namespace reprise::detail::cpu {

/// For each of `vectors` vectors, to = M from M^T. The elements of a square lie in row-major order
/// and a stride apart, and the vectors of one element are neighbours.
using Transform = void (*)(const float* from, std::int64_t from_stride, float* to,
                           std::int64_t to_stride, std::int64_t vectors);

struct WinogradTransforms {
  Transform input, filter, output;                          ///< M is B^T, G and A^T.
  Transform input_adjoint, filter_adjoint, output_adjoint;  ///< Their transposes, for gradients.
};

struct WinogradForm {
  int tile, filter;

  constexpr int side() const { return tile + filter - 1; }
};

/// A larger side would save more products, but lose more than a digit to rounding.
inline constexpr WinogradForm kWinogradForms[] = {{2, 3}, {3, 3}, {4, 3}, {2, 5}};

/// The transforms of kWinogradForms[form], for the instruction set in use.
const WinogradTransforms& winograd_transforms(int form);

}  // namespace reprise::detail::cpu
