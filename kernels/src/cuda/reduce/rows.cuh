// Row-wise reductions, for kernels such as softmax that pass over each row several times.
//
// A group of threads owns a row: part of a warp for a few columns, a warp for up to 512, and the
// block beyond. Each thread keeps its first kHeld elements in registers, so a row of up to 4,096
// columns is read once however many passes go over it. The rest of a longer row is read again.
#pragma once

#include <cstdint>

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {

inline constexpr int kHeld = 16;

struct RowMap {
  /// A column is `width` neighbouring elements.
  explicit RowMap(const Shape& shape, int width = 1)
      : rows(shape[0]),
        columns(shape[1] / width),
        lanes(shape[1] > std::int64_t{kWarp} * kHeld ? kBlockThreads : lanes_for(columns)) {}

  Grid grid() const { return threads(rows * lanes.divisor()); }

  std::int64_t rows, columns;
  Divider lanes;
};

/// One thread's share of a row of `Element`, which `load(offset)` reads.
template <class Element, class Load, int kWidth = 1>
class Row {
  static constexpr int kColumnsHeld = kHeld / kWidth;

 public:
  __device__ Row(const RowMap& map, Load load)
      : load_(load), lanes_(static_cast<int>(map.lanes.divisor())), index_(thread_index()) {
    lane_ = map.lanes.peel(index_);
    exists_ = index_ < map.rows;
    start_ = index_ * map.columns;
    columns_ = exists_ ? map.columns : 0;
#pragma unroll
    for (int i = 0; i < kColumnsHeld; ++i) {
      if (held_column(i) >= columns_) break;
      held_[i] = load_(start_ + held_column(i));
    }
  }

  /// False in the last block's spare groups, which only take part in shuffles.
  __device__ bool exists() const { return exists_; }
  /// True in one thread of each row.
  __device__ bool leads() const { return exists_ && lane_ == 0; }
  __device__ std::int64_t index() const { return index_; }
  __device__ std::int64_t offset(std::int64_t column) const { return start_ + column; }

  /// Calls `visit(element, column)` for this thread's share.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kColumnsHeld; ++i) {
      if (held_column(i) >= columns_) return;
      visit(held_[i], held_column(i));
    }
    for (std::int64_t column = held_column(kColumnsHeld); column < columns_; column += lanes_) {
      visit(load_(start_ + column), column);
    }
  }

  /// Combines `term(element)` over the whole row. Every thread of the block must call.
  template <class Combine, class Term>
  __device__ float fold(float result, Combine combine, Term term) const {
    for_each([&](Element element, std::int64_t) { result = combine(result, term(element)); });
    return combine_in_group(result, 1, lanes_, combine);
  }

  /// The sum over the row of `term(element, i)`, for each i below kWidth. As for `fold`.
  template <class Term>
  __device__ float sum(Term term) const {
    return fold(0, Plus{}, [&](const Element& element) {
      float total = term(element, 0);
#pragma unroll
      for (int i = 1; i < kWidth; ++i) total += term(element, i);
      return total;
    });
  }

  /// `term` of the row's first column. Every thread of the block must call.
  template <class Term>
  __device__ float first(Term term) const {
    return combine_in_group(leads() ? term(held_[0]) : 0, 1, lanes_, Plus{});
  }

 private:
  __device__ std::int64_t held_column(int i) const { return lane_ + std::int64_t{i} * lanes_; }

  Load load_;
  int lanes_;
  std::int64_t index_;
  std::int64_t lane_ = 0, start_ = 0, columns_ = 0;
  bool exists_ = false;
  Element held_[kColumnsHeld] = {};
};

}  // namespace reprise::detail::cuda
