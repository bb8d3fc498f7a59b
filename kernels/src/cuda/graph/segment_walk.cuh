// Segmented reduction of each row's entries, with no atomics and the same bits every time.
//
// A thread owns one column of one row, so a warp reads each operand row contiguously. A hub would
// keep its threads busy long after all others. So the entries are also cut, regardless of rows,
// into aligned pieces of 64, of 64 * 64 and so on. A pass for each size reduces the pieces that lie
// within one row, from those of the size below. A row then takes the largest pieces that fit, and
// no thread takes more than about 128 steps for each size. The grids depend on shapes alone.
//
// A `Term` has `kResults` values for each column, `combine()`, and `operator()(row, entry,
// column)`.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "segment_cursor.h"

namespace reprise::detail::cuda {

template <int kCount>
struct Values {
  float at[kCount];
};

/// The pieces of level l have 2^(l * kShift) entries. Level 0 is the entries themselves.
struct Pieces {
  static constexpr int kShift = 6;
  /// With fewer pieces, no hub is worth another launch.
  static constexpr std::int64_t kFewest = 16;

  explicit Pieces(std::int64_t entry_count) : entries(entry_count) {
    while (count(levels + 1) >= kFewest) ++levels;
  }

  __host__ __device__ std::int64_t count(int level) const { return entries >> (level * kShift); }
  /// How many rows of scratch the levels below have.
  __host__ __device__ std::int64_t before(int level) const {
    std::int64_t total = 0;
    for (int lower = 1; lower < level; ++lower) total += count(lower);
    return total;
  }

  std::int64_t entries;
  int levels = 0;
};

struct Walk {
  SegmentCursor segments;
  Pieces pieces;
  Divider columns;
  float* scratch;
};

/// Reduces [begin, end) of a row, from pieces of up to `top` levels, into one row of results.
template <class Term>
__device__ void fold(const Term& term, const Walk& walk, int top, std::int64_t row,
                     std::int64_t column, std::int64_t begin, std::int64_t end, float* results) {
  constexpr int kResults = Term::kResults;
  const std::int64_t columns = walk.columns.divisor();
  Values<kResults> total;
#pragma unroll
  for (int i = 0; i < kResults; ++i) total.at[i] = begin < end ? identity_of(term.combine()) : 0;

  while (begin < end) {
    int level = 0;
    std::int64_t size = 1;
    for (; level < top; ++level, size <<= Pieces::kShift) {
      const std::int64_t larger = size << Pieces::kShift;
      if ((begin & (larger - 1)) != 0 || begin + larger > end) break;
    }
    Values<kResults> part;
    if (level == 0) {
      part = term(row, begin, column);
    } else {
      const std::int64_t piece = walk.pieces.before(level) + (begin >> (level * Pieces::kShift));
#pragma unroll
      for (int i = 0; i < kResults; ++i) {
        part.at[i] = walk.scratch[(piece * kResults + i) * columns + column];
      }
    }
#pragma unroll
    for (int i = 0; i < kResults; ++i)
      total.at[i] = combined(term.combine(), total.at[i], part.at[i]);
    begin += size;
  }
#pragma unroll
  for (int i = 0; i < kResults; ++i) results[i * columns + column] = total.at[i];
}

/// Reduces the pieces of one level or, above the last level, the rows.
template <class Term>
__global__ void walk_segments(float* y, Term term, Walk walk, int level) {
  std::int64_t item = thread_index();
  const std::int64_t column = walk.columns.peel(item);
  const std::int64_t width = Term::kResults * walk.columns.divisor();
  std::int64_t row = item;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  if (level > walk.pieces.levels) {
    if (row >= walk.segments.rows) return;
    begin = walk.segments.offsets[row];
    end = walk.segments.offsets[row + 1];
  } else {
    begin = item << (level * Pieces::kShift);
    end = (item + 1) << (level * Pieces::kShift);
    row = walk.segments.owner(begin, end);
    if (row < 0) return;
    y = walk.scratch + walk.pieces.before(level) * width;
  }
  fold(term, walk, level - 1, row, column, begin, end, y + item * width);
}

inline Prepared prepare_walk(const Out& y, const Segments& segments) {
  const Pieces pieces(segments.entries);
  return {.scratch_bytes = pieces.before(pieces.levels + 1) * y.shape[1] * sizeof(float)};
}

template <class Term>
void run_walk(const Out& y, const Segments& segments, const Term& term, const CudaStream& stream) {
  if (y.numel() == 0) return;
  const std::int64_t columns = y.shape[1] / Term::kResults;
  const Walk walk{SegmentCursor(segments), Pieces(segments.entries), Divider(columns),
                  static_cast<float*>(stream.scratch)};
  for (int level = 1; level <= walk.pieces.levels + 1; ++level) {
    const std::int64_t items = level > walk.pieces.levels ? y.shape[0] : walk.pieces.count(level);
    enqueue(walk_segments<Term>, threads(items * columns), stream, y.data(), term, walk, level);
  }
}

}  // namespace reprise::detail::cuda
