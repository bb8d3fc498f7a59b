// Segmented reduction: reduces the entries of each row, with the work balanced by entries.
//
// A task takes a range of rows with an equal share of the entries. A hub would still keep one task
// busy long after the others. So the entries are also cut into equal pieces, regardless of rows,
// and a first pass reduces each piece that lies within one row. That row then takes the piece's
// result in place of its entries. The pieces are fixed, so the thread count changes no bit.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/runtime/support.h"
#include "cpu/sparse/row_ranges.h"
#include "segment_cursor.h"

namespace reprise::detail::cpu {

class SegmentWalk {
 public:
  /// `effort` is what an element of an entry costs, counted in additions.
  SegmentWalk(const Out& y, const Segments& segments, Combine combine, std::int64_t effort = 1)
      : y_(y.data()), width_(y.shape[1]), segments_(segments), combine_(combine), effort_(effort) {}

  static Prepared prepare(const Out& y, const Segments& segments) {
    return {.scratch_bytes = segments.entries / kPiece * y.shape[1] * sizeof(float)};
  }

  /// `fold(row, begin, end, results)` combines the entries [begin, end) into a row of results.
  template <class Fold>
  void run(const CpuStream& stream, const Fold& fold) const {
    if (width_ == 0) return;
    auto* pieces = static_cast<float*>(stream.scratch);
    if (has_hub()) {
      parallel_tasks(segments_.used() / kPiece, [&](std::int64_t piece) {
        const std::int64_t row = owner_of(piece);
        if (row < 0) return;
        std::fill_n(pieces + piece * width_, width_, identity_of(combine_));
        fold(row, piece * kPiece, (piece + 1) * kPiece, pieces + piece * width_);
      });
    }
    const std::int64_t cost = segments_.used() + kRowCost * segments_.rows;
    const std::int64_t tasks = ceil_div(cost, items_per_task(effort_ * round_up(width_, 16) / 4));
    const auto first_row_of = [&](std::int64_t task) {
      return row_at_cost(segments_.offsets, segments_.rows, cost * task / tasks);
    };
    parallel_tasks(tasks, [&](std::int64_t task) {
      for (std::int64_t row = first_row_of(task), end = first_row_of(task + 1); row < end; ++row) {
        reduce_row(row, pieces, fold);
      }
    });
  }

 private:
  static constexpr std::int64_t kPiece = 512;

  std::int64_t owner_of(std::int64_t piece) const {
    return segments_.owner(piece * kPiece, (piece + 1) * kPiece);
  }

  bool has_hub() const {
    for (std::int64_t piece = 0; piece < segments_.used() / kPiece; ++piece) {
      if (owner_of(piece) >= 0) return true;
    }
    return false;
  }

  template <class Fold>
  void reduce_row(std::int64_t row, const float* pieces, const Fold& fold) const {
    std::int64_t begin = segments_.offsets[row];
    const std::int64_t end = segments_.offsets[row + 1];
    float* results = y_ + row * width_;
    std::fill_n(results, width_, begin < end ? identity_of(combine_) : 0);
    if (const std::int64_t first = ceil_div(begin, kPiece); first < end / kPiece) {
      fold(row, begin, first * kPiece, results);
      for (std::int64_t piece = first; piece < end / kPiece; ++piece) {
        for (std::int64_t j = 0; j < width_; ++j) {
          results[j] = combined(combine_, results[j], pieces[piece * width_ + j]);
        }
      }
      begin = end / kPiece * kPiece;
    }
    fold(row, begin, end, results);
  }

  float* y_;
  std::int64_t width_;
  SegmentCursor segments_;
  Combine combine_;
  std::int64_t effort_;
};

}  // namespace reprise::detail::cpu
