// Fixed sparse linear maps along some axes, which serve interpolation, flipping and padding.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// For each of `count` results along an axis, a few positions among `length`, with their weights.
struct Taps {
  Taps(int along, std::int64_t inputs, std::int64_t results);

  /// Result i is position `source(i)`.
  template <class Source>
  static Taps picking(int axis, std::int64_t length, std::int64_t count, const Source& source) {
    Taps taps(axis, length, count);
    for (std::int64_t i = 0; i < count; ++i) taps.add(i, source(i), 1);
    return taps;
  }

  void add(std::int64_t result, std::int64_t source, float weight);
  Taps transposed() const;

  int axis;
  std::int64_t length, count;
  // Both are [taps, count], with the weight 0 where a result has fewer.
  std::vector<std::int32_t> sources;
  std::vector<float> weights;
  std::vector<std::int32_t> used;
};

/// Applies each of the taps to floats, in turn. The result is float32, and keeps the layout of x.
Tensor resample(const char* op, const Tensor& x, std::vector<Taps> axes);
/// The same for taps that only pick, which serve any type.
Tensor rearrange(const char* op, const Tensor& x, std::vector<Taps> axes);

}  // namespace reprise::detail
