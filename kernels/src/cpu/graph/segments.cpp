// Segment reductions; segment_walk.h explains how the work is shared out. A strip of one result row
// stays in registers while that row's entries go by.
#include "reprise/kernels/detail/segments.h"

#include "cpu/graph/segment_walk.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/graph/segments.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// Some entries, and the columns of one head.
struct SegmentPart {
  std::int64_t begin, end;
  std::int64_t head, column, last_column;
};

template <Combine kCombine>
HWY_INLINE Vector combine_vectors(Vector so_far, Vector term, Vector weight) {
  if constexpr (kCombine == Combine::sum) {
    return hn::MulAdd(weight, term, so_far);
  } else {
    const auto wins = kCombine == Combine::min ? hn::Lt(term, so_far) : hn::Gt(term, so_far);
    return hn::IfThenElse(hn::Or(wins, hn::IsNaN(term)), term, so_far);
  }
}

/// Covers the part's columns with strips of kVectors vectors, and what is left with narrower ones.
template <Combine kCombine, int kVectors>
HWY_INLINE void reduce_strips(const SegmentReduce& kernel, SegmentPart part, float* results) {
  const SegmentCursor segments(kernel.segments);
  const std::int64_t width = kernel.y.shape[1];
  const std::int64_t heads = kernel.heads();
  const float* weights = kernel.weights.data();
  for (; part.last_column - part.column > (kVectors - 1) * kLanes;
       part.column += kVectors * kLanes) {
    const std::int64_t last =
        std::min(kLanes, part.last_column - part.column - (kVectors - 1) * kLanes);
    const auto load = [&](const float* row, int j) HWY_ATTR {
      const float* from = row + part.column + j * kLanes;
      return j < kVectors - 1 ? hn::LoadU(kFloats, from) : load_first(from, last);
    };
    Vector strip[kVectors];
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) strip[j] = load(results, j);
    for (std::int64_t entry = part.begin; entry < part.end; ++entry) {
      const float* x = kernel.x.data() + segments.item(entry) * width;
      const Vector weight = hn::Set(
          kFloats, weights != nullptr ? weights[segments.edge(entry) * heads + part.head] : 1);
      REPRISE_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        strip[j] = combine_vectors<kCombine>(strip[j], load(x, j), weight);
      }
    }
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      store_first(strip[j], results + part.column + j * kLanes, j < kVectors - 1 ? kLanes : last);
    }
  }
  if constexpr (kVectors > 1) reduce_strips<kCombine, kVectors / 2>(kernel, part, results);
}

void reduce_entries(const SegmentReduce& kernel, std::int64_t begin, std::int64_t end,
                    float* results) {
  constexpr int kWidest = 4;
  const std::int64_t columns = kernel.y.shape[1] / kernel.heads();
  for (std::int64_t head = 0; head < kernel.heads(); ++head) {
    const SegmentPart part{begin, end, head, head * columns, (head + 1) * columns};
    switch (kernel.combine) {
      case Combine::sum: reduce_strips<Combine::sum, kWidest>(kernel, part, results); break;
      case Combine::min: reduce_strips<Combine::min, kWidest>(kernel, part, results); break;
      case Combine::max: reduce_strips<Combine::max, kWidest>(kernel, part, results); break;
    }
  }
}

void match_entries(const SegmentMatches& kernel, std::int64_t row, std::int64_t begin,
                   std::int64_t end, float* results) {
  const SegmentCursor segments(kernel.segments);
  const std::int64_t width = kernel.y.shape[1];
  const float* shares = kernel.shares.data();
  for (std::int64_t j = 0; j < width; j += kLanes) {
    const std::int64_t count = std::min(kLanes, width - j);
    const Vector own = load_first(kernel.own.data() + row * width + j, count);
    Vector sum = load_first(results + j, count);
    for (std::int64_t entry = begin; entry < end; ++entry) {
      const std::int64_t place = segments.item(entry) * width + j;
      const auto matches = hn::Eq(own, load_first(kernel.others.data() + place, count));
      const Vector share =
          shares != nullptr ? load_first(shares + place, count) : hn::Set(kFloats, 1);
      sum = hn::Add(sum, hn::IfThenElseZero(matches, share));
    }
    store_first(sum, results + j, count);
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

using cpu::SegmentWalk;

Prepared prepare(const SegmentReduce& kernel, CpuStream&) {
  return SegmentWalk::prepare(kernel.y, kernel.segments);
}

void run(const SegmentReduce& kernel, CpuStream& stream) {
  const auto reduce = REPRISE_DISPATCH(reduce_entries);
  SegmentWalk(kernel.y, kernel.segments, kernel.combine)
      .run(stream, [&](std::int64_t, std::int64_t begin, std::int64_t end, float* results) {
        reduce(kernel, begin, end, results);
      });
}

Prepared prepare(const SegmentMatches& kernel, CpuStream&) {
  return SegmentWalk::prepare(kernel.y, kernel.segments);
}

void run(const SegmentMatches& kernel, CpuStream& stream) {
  const auto match = REPRISE_DISPATCH(match_entries);
  SegmentWalk(kernel.y, kernel.segments, Combine::sum).run(stream, [&](auto... part) {
    match(kernel, part...);
  });
}

}  // namespace reprise::detail
#endif
