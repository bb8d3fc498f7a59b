// Separable interpolation: works out the filter's taps for each axis.
#include "reprise/core/ops/interpolate.h"

#include <algorithm>
#include <cmath>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/resample.h"

namespace reprise {
namespace {

using detail::fail;
using detail::Taps;

constexpr const char* kInterpolate = "interpolate";

/// Keys's cubic convolution kernel. PyTorch's slope is -0.75, and Pillow's -0.5.
float cubic(float distance, float slope) {
  const float d = std::abs(distance);
  if (d < 1) return ((slope + 2) * d - (slope + 3)) * d * d + 1;
  return d < 2 ? (((d - 5) * d + 8) * d - 4) * slope : 0;
}

float tent(float distance) { return std::max(1 - std::abs(distance), 0.f); }

/// One axis. Positions are worked out in float32, so that they round as PyTorch's do.
struct Stretch {
  int axis;
  std::int64_t length, count;
  float step;  ///< From one result to the next, in inputs.

  std::int64_t clamped(float position) const {
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(std::floor(position)), 0, length - 1);
  }

  Taps sampled(bool is_cubic, bool align_corners) const {
    Taps taps(axis, length, count);
    const int radius = is_cubic ? 2 : 1;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto result = static_cast<float>(i);
      const float position = align_corners ? step * result : step * (result + 0.5f) - 0.5f;
      for (int offset = 1 - radius; offset <= radius; ++offset) {
        const float source = std::floor(position) + static_cast<float>(offset);
        taps.add(i, clamped(source),
                 is_cubic ? cubic(source - position, -0.75f) : tent(source - position));
      }
    }
    return taps;
  }

  Taps antialiased(bool is_cubic) const {
    Taps taps(axis, length, count);
    const float width = std::max(step, 1.f);
    const float radius = (is_cubic ? 2.f : 1.f) * width;
    for (std::int64_t i = 0; i < count; ++i) {
      const float centre = step * (static_cast<float>(i) + 0.5f);
      const auto weight = [&](std::int64_t source) {
        const float distance = (static_cast<float>(source) - centre + 0.5f) / width;
        return is_cubic ? cubic(distance, -0.5f) : tent(distance);
      };
      const std::int64_t first = clamped(centre - radius + 0.5f);
      const std::int64_t last = clamped(centre + radius - 0.5f);
      float total = 0;
      for (std::int64_t source = first; source <= last; ++source) total += weight(source);
      for (std::int64_t source = first; source <= last; ++source) {
        taps.add(i, source, weight(source) / total);
      }
    }
    return taps;
  }
};

bool is_nearest(Interpolation mode) {
  return mode == Interpolation::nearest || mode == Interpolation::nearest_exact;
}

void check_interpolation(const Tensor& x, const InterpolateOptions& options) {
  detail::require_defined(kInterpolate, x, "the input");
  const int given = options.size.size() + static_cast<int>(options.scale_factor.size());
  if (x.rank() < 3 || options.size.empty() == options.scale_factor.empty() ||
      (given != 1 && given != x.rank() - 2)) {
    fail(
        "{}: the input {} must be [batch, channels, ...], with either a size or a scale_factor: "
        "one number, or one for each axis after the channels.",
        kInterpolate, x.shape());
  }
  if (!is_nearest(options.mode)) return detail::require_floating(kInterpolate, x, "the input");
  if (options.align_corners || options.antialias) {
    fail("{}: align_corners and antialias need a linear or a cubic mode.", kInterpolate);
  }
}

Stretch stretch_of(const Tensor& x, int axis, const InterpolateOptions& options) {
  constexpr double kLongest = 1 << 24;  // Beyond it, float32 cannot tell positions apart.
  const auto of_axis = [axis](const auto& list) { return list[list.size() == 1 ? 0 : axis - 2]; };
  const auto length = static_cast<double>(x.size(axis));
  const bool by_factor = options.size.empty();
  const double count = by_factor ? std::floor(length * of_axis(options.scale_factor))
                                 : static_cast<double>(of_axis(options.size));
  const bool fits = std::min(count, length) >= 1 && std::max(count, length) <= kLongest;
  if (!fits) {
    fail("{}: cannot resize axis {} of {} to {}: both lengths must be from 1 to 2^24.",
         kInterpolate, axis, x.shape(), count);
  }
  const double step = options.align_corners ? (count > 1 ? (length - 1) / (count - 1) : 0)
                      : by_factor           ? 1 / of_axis(options.scale_factor)
                                            : length / count;
  return {axis, x.size(axis), static_cast<std::int64_t>(count), static_cast<float>(step)};
}

Taps taps_for(const Stretch& stretch, const InterpolateOptions& options) {
  if (is_nearest(options.mode)) {
    const float shift = options.mode == Interpolation::nearest ? 0 : 0.5f;
    return Taps::picking(stretch.axis, stretch.length, stretch.count, [&](std::int64_t i) {
      return stretch.clamped((static_cast<float>(i) + shift) * stretch.step);
    });
  }
  const bool is_cubic = options.mode == Interpolation::bicubic;
  return options.antialias ? stretch.antialiased(is_cubic)
                           : stretch.sampled(is_cubic, options.align_corners);
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  check_interpolation(x, options);
  std::vector<Taps> axes;
  for (int axis = 2; axis < x.rank(); ++axis)
    axes.push_back(taps_for(stretch_of(x, axis, options), options));
  // The last axis costs most for each element, so it goes where there are fewest.
  if (axes[0].count > axes[0].length) std::ranges::reverse(axes);
  return is_nearest(options.mode) ? detail::rearrange(kInterpolate, x, std::move(axes))
                                  : detail::resample(kInterpolate, x, std::move(axes));
}

}  // namespace reprise
