// Resizing signals and images, with the results of PyTorch's `interpolate`.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise {

/// `linear` and `bilinear` are the same, for any number of axes.
enum class Interpolation : std::uint8_t { nearest, nearest_exact, linear, bilinear, bicubic };

/// Give `size` or `scale_factor`: one number for all axes, or one for each.
struct InterpolateOptions {
  Dims size = {};
  struct Factors : std::vector<double> {
    Factors() = default;
    Factors(double all) : vector{all} {}
    Factors(std::initializer_list<double> each) : vector(each) {}
  } scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  /// The centres of the corner pixels stay where they are, and not their outer edges.
  bool align_corners = false;
  /// Widens the filter when it shrinks an axis, as Pillow does.
  bool antialias = false;
};

/// Resizes the axes of x [batch, channels, ...] after the first two. Only the nearest modes take
/// integers.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace reprise
