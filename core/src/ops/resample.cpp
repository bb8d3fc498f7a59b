// Resampling along some axes. Its gradient is the same kernel with the taps transposed.
#include "reprise/core/detail/resample.h"

#include <limits>
#include <ranges>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/indexing.h"

namespace reprise::detail {

namespace {

/// One launch. `down` is null, or has the axis that lies before that of `across` in memory.
Tensor resample_once(const char* op, const Tensor& x, const Dims& order, const Taps* down,
                     const Taps& across) {
  const int place = static_cast<int>(inverse_of(order)[across.axis]);
  const Tensor input = plain(permute(x, order));
  Shape shape = x.shape();
  shape[across.axis] = across.count;
  if (down != nullptr) shape[down->axis] = down->count;
  Tensor y = allocate(op, shape, strides_in_order(shape, order), DType::float32, x.device());
  const auto tables_of = [&](const Taps& taps) {
    const Shape table{taps.count > 0 ? std::ssize(taps.weights) / taps.count : 0, taps.count};
    return std::pair(tensor(taps.sources, table, x.device()),
                     tensor(taps.weights, table, x.device()));
  };
  const auto [sources, weights] = tables_of(across);
  const auto [row_sources, row_weights] =
      down != nullptr ? tables_of(*down) : std::pair<Tensor, Tensor>();
  launch(op, Resample{fold(permute(y, order), place, place + 1), fold(input, place, place + 1),
                      sources, weights, row_sources, row_weights});
  return y;
}

bool share_a_launch(const Tensor& x, const Dims& order, const Taps& down, const Taps& across) {
  const Dims places = inverse_of(order);
  std::int64_t row = 1;
  for (std::int64_t place = places[across.axis]; place < x.rank(); ++place)
    row *= x.shape()[order[place]];
  // Along a narrow axis each result costs a shuffle, so that axis goes before rows are multiplied.
  const bool saves_work = down.count <= 3 * down.length / 2 ||
                          std::ssize(down.weights) == down.count ||
                          row >= Resample::kShortestRow * across.length;
  return places[down.axis] + 1 == places[across.axis] && !down.weights.empty() && saves_work &&
         row >= Resample::kShortestRow && row <= Resample::kLongestRow;
}

}  // namespace

Taps::Taps(int along, std::int64_t inputs, std::int64_t results)
    : axis(along), length(inputs), count(results) {
  // The kernels hold offsets within a vector's sources as int32.
  if (std::max(inputs, results) > std::numeric_limits<std::int32_t>::max() / 16) {
    fail("cannot take an axis of {} elements to {}: both must be below 2^27. Split it first.",
         inputs, results);
  }
  used.resize(count);
}

void Taps::add(std::int64_t result, std::int64_t source, float weight) {
  if (weight == 0) return;
  const std::int64_t place = used[result]++ * count + result;
  if (place >= std::ssize(weights)) {
    sources.resize(sources.size() + count);
    weights.resize(weights.size() + count);
  }
  sources[place] = static_cast<std::int32_t>(source);
  weights[place] = weight;
}

Taps Taps::transposed() const {
  Taps other(axis, count, length);
  for (std::int64_t result = 0; result < count; ++result) {
    for (std::int64_t at = result; at < used[result] * count; at += count) {
      other.add(sources[at], result, weights[at]);
    }
  }
  return other;
}

Tensor resample(const char* op, const Tensor& x, std::vector<Taps> axes) {
  const Dims order = memory_order(x);
  Tensor y = x.detach();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Taps& next = axes[std::min(i + 1, axes.size() - 1)];
    if (share_a_launch(y, order, axes[i], next)) {
      y = resample_once(op, y, order, &axes[i++], next);
    } else if (share_a_launch(y, order, next, axes[i])) {
      y = resample_once(op, y, order, &next, axes[i++]);
    } else {
      y = resample_once(op, y, order, nullptr, axes[i]);
    }
  }
  return with_adjoint(op, y, x, [op, axes = std::move(axes)](const Tensor& dy) {
    std::vector<Taps> back;
    back.reserve(axes.size());
    for (const Taps& taps : std::views::reverse(axes)) back.push_back(taps.transposed());
    return resample(op, dy, std::move(back));
  });
}

Tensor rearrange(const char* op, const Tensor& x, std::vector<Taps> axes) {
  if (axes.empty()) return clone(x);
  if (x.dtype() == DType::float32) return resample(op, x, std::move(axes));
  Tensor y = x;
  for (const Taps& taps : axes) y = index_select(y, taps.axis, tensor(taps.sources, x.device()));
  return y;
}

}  // namespace reprise::detail
