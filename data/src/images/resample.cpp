// Antialiased bilinear and bicubic resizing, as a separable filter.
#include "images/resample.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "reprise/core/creation.h"

namespace reprise::detail {
namespace {

/// A triangle, or Keys's cubic with a = -0.5, as in Pillow.
double filter_at(double x, bool is_cubic) {
  if (!is_cubic) return 1 - x;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
}

/// The pixels that make each result along one axis. The filter widens when shrinking, so that every
/// pixel counts.
class AxisFilter {
 public:
  struct Taps {
    std::int64_t first = 0;
    std::span<const float> weights;
  };

  explicit AxisFilter(const Framing& framing) : taps_(framing.kept) {
    const double step = static_cast<double>(framing.length) / static_cast<double>(framing.resized);
    const double width = std::max(step, 1.0);
    const double reach = framing.is_cubic ? 2 * width : width;
    const auto most = static_cast<std::int64_t>(2 * reach) + 2;
    weights_.resize(framing.kept * most);
    for (std::int64_t i = 0; i < framing.kept; ++i) {
      const std::int64_t place = framing.offset + i;
      if (place < 0 || place >= framing.resized) continue;
      const double centre = (static_cast<double>(place) + 0.5) * step - 0.5;
      const auto first = std::max<std::int64_t>(std::llround(std::floor(centre - reach)) + 1, 0);
      const auto end =
          std::min<std::int64_t>(std::llround(std::ceil(centre + reach)), framing.length);
      const std::span weights = std::span(weights_).subspan(i * most, end - first);
      float total = 0;
      for (std::int64_t j = first; j < end; ++j) {
        const double distance = std::abs(static_cast<double>(j) - centre);
        total += weights[j - first] =
            static_cast<float>(filter_at(distance / width, framing.is_cubic));
      }
      for (float& weight : weights) weight /= total;
      taps_[i] = {first, weights};
    }
  }

  const Taps& operator[](std::int64_t i) const { return taps_[i]; }

 private:
  std::vector<float> weights_;
  std::vector<Taps> taps_;
};

// In `crop_plane` and `resize_planes`, `from` is the corner of the framed part.

/// `to` must hold zeros, which remain as the padding.
template <class T>
void crop_plane(const T* from, std::int64_t pitch, const Framing& down, const Framing& across,
                float* to) {
  const std::int64_t begin = std::max<std::int64_t>(-across.offset, 0);
  const std::int64_t end = std::min(across.kept, across.length - across.offset);
  for (std::int64_t i = 0; i < down.kept; ++i, to += across.kept) {
    const std::int64_t row = down.offset + i;
    if (row < 0 || row >= down.length) continue;
    const std::int64_t start = row * pitch + across.offset;
    for (std::int64_t j = begin; j < end; ++j) to[j] = from[start + j];
  }
}

/// Rows are blended first, since that vectorises and leaves fewer of them. Columns are then blended
/// in a few rows at once, which share the walk over the taps.
template <class T>
void resize_planes(const T* from, const Shape& shape, const Framing& down, const Framing& across,
                   float* to) {
  constexpr std::int64_t kRowsAtOnce = 8;
  const AxisFilter rows(down);
  const AxisFilter columns(across);
  const std::int64_t total_rows = shape[0] * down.kept;
  std::vector<float> blended(kRowsAtOnce * across.length);
  for (std::int64_t done = 0; done < total_rows; done += kRowsAtOnce) {
    const std::int64_t count = std::min(kRowsAtOnce, total_rows - done);
    std::ranges::fill(blended, 0.f);
    for (std::int64_t i = 0; i < count; ++i) {
      const AxisFilter::Taps& taps = rows[(done + i) % down.kept];
      std::int64_t row = (done + i) / down.kept * shape[1] + taps.first;
      for (const float weight : taps.weights) {
        const T* levels = from + row++ * shape[2];
        for (float& value : std::span(blended).subspan(i * across.length, across.length)) {
          value += weight * static_cast<float>(*levels++);
        }
      }
    }
    for (std::int64_t j = 0; j < across.kept; ++j) {
      const float* values = blended.data() + columns[j].first;
      float totals[kRowsAtOnce] = {};
      for (const float weight : columns[j].weights) {
        for (std::int64_t i = 0; i < kRowsAtOnce; ++i)
          totals[i] += weight * values[i * across.length];
        ++values;
      }
      for (std::int64_t i = 0; i < count; ++i) to[(done + i) * across.kept + j] = totals[i];
    }
  }
}

template <class T>
Tensor resample_levels(const Tensor& pixels, const Framing& down, const Framing& across,
                       bool mirror, std::span<const float> gains, std::span<const float> shifts) {
  const Shape& shape = pixels.shape();
  const T* from = pixels.span<const T>().data() + down.start * shape[2] + across.start;
  Tensor image = empty({shape[0], down.kept, across.kept});
  const std::span<float> values = image.span<float>();
  const std::int64_t area = down.kept * across.kept;
  const bool resizes = down.resized != down.length || across.resized != across.length;
  if (resizes) resize_planes(from, shape, down, across, values.data());
  for (std::int64_t channel = 0; channel < shape[0]; ++channel) {
    const std::span<float> plane = values.subspan(channel * area, area);
    if (!resizes) {
      std::ranges::fill(plane, 0.f);
      crop_plane(from + channel * shape[1] * shape[2], shape[2], down, across, plane.data());
    }
    if (down.is_cubic) {
      for (float& value : plane) value = std::clamp(value, 0.f, 255.f);
    }
    const float gain = gains[channel];
    const float shift = shifts[channel];
    for (float& value : plane) value = value * gain + shift;
    for (std::int64_t row = 0; mirror && row < down.kept; ++row) {
      std::ranges::reverse(plane.subspan(row * across.kept, across.kept));
    }
  }
  return image;
}

}  // namespace

Tensor resample(const Tensor& pixels, const Framing& down, const Framing& across, bool mirror,
                std::span<const float> gains, std::span<const float> shifts) {
  const auto run =
      pixels.dtype() == DType::uint8 ? resample_levels<std::uint8_t> : resample_levels<float>;
  return run(pixels, down, across, mirror, gains, shifts);
}

}  // namespace reprise::detail
