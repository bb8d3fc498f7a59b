// Winograd's matrices, derived at compile time by the Toom-Cook construction: evaluate two
// polynomials at a few points and at infinity, multiply, and interpolate.
#pragma once

#include <array>

#include "cpu/conv/winograd_transforms.h"

namespace reprise::detail::cpu {

inline constexpr int kMaxWinogradSide = 6;

struct SmallMatrix {
  int rows, columns;
  float at[kMaxWinogradSide][kMaxWinogradSide] = {};

  constexpr SmallMatrix transposed() const {
    SmallMatrix result{columns, rows};
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) result.at[j][i] = at[i][j];
    }
    return result;
  }
};

/// The finite points. For six, near-reciprocal pairs round several times less than 1 and 2 do.
constexpr std::array<double, kMaxWinogradSide - 1> winograd_points(int side) {
  if (side == kMaxWinogradSide) return {0, 0.625, -0.625, 1.5, -1.5};
  return {0, 1, -1, 2};
}

/// Row j holds the powers of point j, optionally over the product of its distances to the others.
constexpr SmallMatrix evaluation_matrix(int side, int terms, bool normalised) {
  const auto points = winograd_points(side);
  SmallMatrix matrix{side, terms};
  for (int j = 0; j < side - 1; ++j) {
    double power = 1;
    for (int other = 0; normalised && other < side - 1; ++other) {
      if (other != j) power /= points[j] - points[other];
    }
    for (int k = 0; k < terms; ++k, power *= points[j]) matrix.at[j][k] = static_cast<float>(power);
  }
  matrix.at[side - 1][terms - 1] = 1;
  return matrix;
}

/// Row j holds the polynomial that vanishes at every finite point but the j-th.
constexpr SmallMatrix interpolation_matrix(int side) {
  const auto points = winograd_points(side);
  SmallMatrix matrix{side, side};
  for (int j = 0; j < side; ++j) {
    std::array<double, kMaxWinogradSide> terms{1};
    for (int other = 0; other < side - 1; ++other) {
      for (int k = side - 1; other != j && k >= 0; --k) {
        terms[k] = (k > 0 ? terms[k - 1] : 0) - points[other] * terms[k];
      }
    }
    for (int k = 0; k < side; ++k) matrix.at[j][k] = static_cast<float>(terms[k]);
  }
  return matrix;
}

/// The matrices of a form, in the order of WinogradTransforms.
constexpr std::array<SmallMatrix, 6> winograd_matrices(WinogradForm form) {
  const SmallMatrix input = interpolation_matrix(form.side());
  const SmallMatrix filter = evaluation_matrix(form.side(), form.filter, true);
  const SmallMatrix output = evaluation_matrix(form.side(), form.tile, false).transposed();
  return {input, filter, output, input.transposed(), filter.transposed(), output.transposed()};
}

}  // namespace reprise::detail::cpu
