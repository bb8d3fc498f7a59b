// Sparse products on the CPU: CSR SpMM, COO SpMM and SDDMM. In `Spmm` a task owns a range of rows,
// with an equal share of the entries, and keeps a strip of one result row in registers while it
// walks that row's entries. A hub would keep one task busy long after the others, so it is left
// out, and then summed in parallel pieces. Where x is too large for the cache, time goes into
// waiting for its rows, so they are asked for some entries ahead.
#include "reprise/kernels/detail/sparse.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"
#include "cpu/sparse/row_ranges.h"
#include "reprise/kernels/detail/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sparse/sparse.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// A row with more entries is a hub.
constexpr std::int64_t kLongestRow = 8192;

/// From this size on, x is taken to come from memory.
constexpr std::int64_t kDistantBytes = 8 << 20;

struct Strip {
  std::int64_t first_row, last_row;
  std::int64_t column, columns;
};

/// A strip of one result row, in registers.
template <int kVectors>
struct RowSums {
  HWY_INLINE explicit RowSums(std::int64_t columns)
      : last_count(columns - (kVectors - 1) * kLanes) {
    REPRISE_UNROLL
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
  }

  HWY_INLINE Vector load(const float* row, int j) const {
    return j < kVectors - 1 ? hn::LoadU(kFloats, row + j * kLanes)
                            : load_first(row + j * kLanes, last_count);
  }

  HWY_INLINE void resume(const float* y) {
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[j] = load(y, j);
  }

  HWY_INLINE void add(float value, const float* x) {
    const Vector factor = hn::Set(kFloats, value);
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) sums[j] = hn::MulAdd(factor, load(x, j), sums[j]);
  }

  HWY_INLINE void store(float* y, const float* bias, bool rectifies) {
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      const std::int64_t count = j < kVectors - 1 ? kLanes : last_count;
      if (bias != nullptr) sums[j] = hn::Add(sums[j], load_first(bias + j * kLanes, count));
      store_first(rectifies ? relu(sums[j]) : sums[j], y + j * kLanes, count);
    }
  }

  std::int64_t last_count;
  Vector sums[kVectors];
};

template <int kVectors, bool kReordered, bool kIsDistant>
void spmm_strip(const Spmm& kernel, const Strip strip) {
  constexpr std::int64_t kEntriesAhead = 8;
  const std::int64_t last_entry = kernel.columns.numel() - 1;
  const std::int64_t width = kernel.y.shape[1];
  const auto* offsets = kernel.offsets.data<std::int32_t>();
  const auto* columns = kernel.columns.data<std::int32_t>();
  const auto* order = kernel.order.data<std::int32_t>();
  // Looking ahead needs the entries in the order in which they are stored.
  const auto* schedule = kIsDistant ? nullptr : kernel.schedule.data<std::int32_t>();
  const float* values = kernel.values.data();
  const float* x = kernel.x.data() + strip.column;
  const float* bias = kernel.bias.defined() ? kernel.bias.data() + strip.column : nullptr;
  const bool rectifies = kernel.activation == Activation::relu;
  float* y = kernel.y.data() + strip.column;

  for (std::int64_t turn = strip.first_row; turn < strip.last_row; ++turn) {
    const std::int64_t row = schedule != nullptr ? schedule[turn] : turn;
    if (offsets[row + 1] - offsets[row] > kLongestRow) [[unlikely]]
      continue;
    RowSums<kVectors> sums(strip.columns);
    for (std::int64_t entry = offsets[row], end = offsets[row + 1]; entry < end; ++entry) {
      if constexpr (kIsDistant) {
        const std::int64_t ahead = std::min(entry + kEntriesAhead, last_entry);
        REPRISE_UNROLL
        for (std::int64_t j = 0; j < kVectors * kLanes; j += kLineFloats) {
          __builtin_prefetch(x + columns[ahead] * width + j);
        }
        if constexpr (kReordered) __builtin_prefetch(values + order[ahead]);
      }
      sums.add(values[kReordered ? order[entry] : entry], x + columns[entry] * width);
    }
    sums.store(y + row * width, bias, rectifies);
  }
}

/// Some entries of a row, without the zeros that dropout leaves. A branch on each value would be
/// mispredicted, so they are collected without one.
struct KeptEntries {
  static constexpr std::int64_t kMost = 256;

  template <bool kReordered>
  HWY_INLINE void collect(const Spmm& kernel, std::int64_t begin, std::int64_t end) {
    const auto* order = kernel.order.data<std::int32_t>();
    std::int64_t kept = 0;
    for (std::int64_t entry = begin; entry < end; ++entry) {
      const float value = kernel.values.data()[kReordered ? order[entry] : entry];
      values[kept] = value;
      columns[kept] = kernel.columns.data<std::int32_t>()[entry];
      kept += math::to_bits(value) != 0 ? 1 : 0;
    }
    count = kept;
  }

  float values[kMost];
  std::int32_t columns[kMost];
  std::int64_t count;
};

/// Several strips side by side, which share the work of finding the entries that are not zero.
template <int kVectors>
void spmm_wide_strips(const Spmm& kernel, const Strip strips) {
  const std::int64_t width = kernel.y.shape[1];
  const std::int64_t last_column = strips.column + strips.columns;
  const auto* offsets = kernel.offsets.data<std::int32_t>();
  const auto* schedule = kernel.schedule.data<std::int32_t>();
  const float* x = kernel.x.data();
  KeptEntries kept;
  for (std::int64_t turn = strips.first_row; turn < strips.last_row; ++turn) {
    const std::int64_t row = schedule != nullptr ? schedule[turn] : turn;
    const std::int64_t begin = offsets[row], end = offsets[row + 1];
    if (end - begin > kLongestRow) continue;
    float* y = kernel.y.data() + row * width;
    for (std::int64_t first = begin; first == begin || first < end; first += KeptEntries::kMost) {
      const std::int64_t stop = std::min(end, first + KeptEntries::kMost);
      kernel.order.defined() ? kept.collect<true>(kernel, first, stop)
                             : kept.collect<false>(kernel, first, stop);
      const float* bias = stop == end ? kernel.bias.data() : nullptr;
      for (std::int64_t j = strips.column; j < last_column; j += kVectors * kLanes) {
        RowSums<kVectors> sums(std::min(kVectors * kLanes, last_column - j));
        if (first > begin) sums.resume(y + j);
        for (std::int64_t i = 0; i < kept.count; ++i) {
          sums.add(kept.values[i], x + kept.columns[i] * width + j);
        }
        sums.store(y + j, bias != nullptr ? bias + j : nullptr,
                   stop == end && kernel.activation == Activation::relu);
      }
    }
  }
}

/// Covers the width with strips of kVectors vectors, and what is left with narrower ones.
template <int kVectors, bool kIsDistant>
void spmm_strips(const Spmm& kernel, Strip strip) {
  constexpr std::int64_t kWidth = kVectors * kLanes;
  const std::int64_t width = kernel.y.shape[1];
  for (; width - strip.column > kWidth - kLanes; strip.column += strip.columns) {
    const std::int64_t left = width - strip.column;
    if constexpr (kVectors >= 8 && !kIsDistant) {
      strip.columns = std::min(round_up(left, kLanes) / kWidth * kWidth, left);
      spmm_wide_strips<kVectors>(kernel, strip);
    } else {
      strip.columns = std::min(kWidth, left);
      kernel.order.defined() ? spmm_strip<kVectors, true, kIsDistant>(kernel, strip)
                             : spmm_strip<kVectors, false, kIsDistant>(kernel, strip);
    }
  }
  if constexpr (kVectors > 1) {
    spmm_strips<kVectors <= 8 ? kVectors - 1 : kVectors / 2, kIsDistant>(kernel, strip);
  }
}

void spmm_rows(const Spmm& kernel, std::int64_t begin, std::int64_t end) {
  if (kernel.x.bytes() < kDistantBytes) {
    return spmm_strips<kRegisters / 2, false>(kernel, {begin, end, 0, 0});
  }
  // A few rows at a time, so that the strips of one row of x are read while its page is open.
  constexpr std::int64_t kRowsAtOnce = 16;
  for (; begin < end; begin += kRowsAtOnce) {
    spmm_strips<kRegisters / 2, true>(kernel, {begin, std::min(end, begin + kRowsAtOnce), 0, 0});
  }
}

void scatter_rows(const ScatterSpmm& kernel, std::int64_t begin, std::int64_t end) {
  const std::int64_t width = kernel.y.shape[1];
  const auto* rows = kernel.rows.data<std::int32_t>();
  const auto* columns = kernel.columns.data<std::int32_t>();
  const float* values = kernel.values.data();
  const float* x = kernel.x.data();
  float* y = kernel.y.data();
  for (std::int64_t row = begin; row < end; ++row) {
    kernel.bias.defined() ? std::copy_n(kernel.bias.data(), width, y + row * width)
                          : std::fill_n(y + row * width, width, 0.f);
  }
  for (std::int64_t entry = 0, entries = kernel.rows.numel(); entry < entries; ++entry) {
    if (rows[entry] < begin || rows[entry] >= end) continue;
    const Vector factor = hn::Set(kFloats, values[entry]);
    const float* from = x + columns[entry] * width;
    float* to = y + rows[entry] * width;
    std::int64_t j = 0;
    for (; j + kLanes <= width; j += kLanes) {
      const Vector sum =
          hn::MulAdd(factor, hn::LoadU(kFloats, from + j), hn::LoadU(kFloats, to + j));
      hn::StoreU(sum, kFloats, to + j);
    }
    // Not masked: the next entry often reads this row, and a masked store is not forwarded.
    for (; j < width; ++j) to[j] += values[entry] * from[j];
  }
}

void sample_entries(const Sddmm& kernel, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kPrefetchedFloats = 512;
  const std::int64_t width = kernel.a.shape[1];
  const std::int64_t heads = kernel.heads();
  const std::int64_t head_width = width / heads;
  const std::int64_t last_entry = end - 1;
  const auto* rows = kernel.rows.data<std::int32_t>();
  const auto* columns = kernel.columns.data<std::int32_t>();
  const bool is_distant = kernel.b.bytes() >= kDistantBytes;
  const std::int64_t entries_ahead = ceil_div(kPrefetchedFloats, std::max(width, kLineFloats));
  for (std::int64_t entry = begin; entry < end; ++entry) {
    const float* a = kernel.a.data() + rows[entry] * width;
    const float* b = kernel.b.data() + columns[entry] * width;
    const float* ahead =
        is_distant ? kernel.b.data() + columns[std::min(entry + entries_ahead, last_entry)] * width
                   : b;
    for (std::int64_t head = 0, first = 0; head < heads; ++head, first += head_width) {
      Vector sum = hn::Zero(kFloats);
      for (std::int64_t j = first; j < first + head_width; j += kLanes) {
        const std::int64_t count = std::min(kLanes, first + head_width - j);
        __builtin_prefetch(ahead + j);
        sum = hn::MulAdd(load_first(a + j, count), load_first(b + j, count), sum);
      }
      kernel.values.data()[entry * heads + head] = sum_of_lanes(sum);
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

using cpu::kRowCost;
using cpu::row_at_cost;

constexpr std::int64_t kLongestRow = HWY_STATIC_DISPATCH(kLongestRow);
constexpr std::int64_t kPiece = kLongestRow / 4;  // The entries of a hub that one task takes.

/// How many tasks are worth making of so many entries of this width.
std::int64_t task_count(std::int64_t entries, std::int64_t width, std::int64_t most) {
  return std::clamp<std::int64_t>(entries * round_up(width, 16) / (4 * cpu::kGrain), 1, most);
}

/// `sums` has a row for each piece. They are added in order, so the thread count changes no bit.
void multiply_hub(const Spmm& kernel, std::int64_t row, float* sums) {
  const std::int64_t width = kernel.y.shape[1];
  const std::int32_t* ends = kernel.offsets.data<std::int32_t>() + row;
  const std::int64_t pieces = ceil_div(ends[1] - ends[0], kPiece);
  const auto multiply = REPRISE_DISPATCH(spmm_rows);
  parallel_tasks(pieces, [&](std::int64_t piece) {
    const std::int64_t begin = ends[0] + piece * kPiece;
    const std::int64_t end = std::min<std::int64_t>(begin + kPiece, ends[1]);
    std::int32_t offsets[] = {static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)};
    Spmm one_row{kernel.y, kernel.offsets, kernel.columns, kernel.values, kernel.order, kernel.x};
    one_row.y.address = sums + piece * width;
    one_row.offsets.address = offsets;
    multiply(one_row, 0, 1);
  });
  for (std::int64_t piece = 1; piece < pieces; ++piece) {
    for (std::int64_t j = 0; j < width; ++j) sums[j] += sums[piece * width + j];
  }
  for (std::int64_t j = 0; j < width; ++j) {
    const float sum = kernel.bias.defined() ? sums[j] + kernel.bias.data()[j] : sums[j];
    kernel.y.data()[row * width + j] =
        kernel.activation == Activation::relu ? math::at_least(sum, 0) : sum;
  }
}

/// Every hub holds one of the entries that this looks at.
void multiply_hubs(const Spmm& kernel, const CpuStream& stream) {
  const auto* offsets = kernel.offsets.data<std::int32_t>();
  const std::int32_t* end = offsets;
  for (std::int64_t entry = kLongestRow; entry < kernel.columns.numel();
       entry = *end + kLongestRow) {
    end = std::upper_bound(end, offsets + kernel.offsets.numel(), entry);
    if (end[0] - end[-1] <= kLongestRow) continue;
    multiply_hub(kernel, end - 1 - offsets, static_cast<float*>(stream.scratch));
  }
}

}  // namespace

Prepared prepare(const Spmm& kernel, CpuStream&) {
  const std::int64_t entries = kernel.columns.numel();
  const std::int64_t pieces = entries > kLongestRow ? ceil_div(entries, kPiece) : 0;
  return {.scratch_bytes = pieces * kernel.y.shape[1] * sizeof(float)};
}

void run(const Spmm& kernel, CpuStream& stream) {
  constexpr std::int64_t kTasksPerThread = 16;
  const std::int64_t rows = kernel.y.shape[0];
  const std::int64_t cost = kernel.columns.numel() + kRowCost * rows;
  const std::int64_t tasks = task_count(cost, kernel.y.shape[1], kTasksPerThread * num_threads());
  const auto* offsets = kernel.offsets.data<std::int32_t>();
  const auto multiply = REPRISE_DISPATCH(spmm_rows);
  parallel_tasks(tasks, [&](std::int64_t task) {
    multiply(kernel, row_at_cost(offsets, rows, cost * task / tasks),
             row_at_cost(offsets, rows, cost * (task + 1) / tasks));
  });
  multiply_hubs(kernel, stream);
}

// A task owns a range of rows and picks its entries out of the whole list. That needs no atomics,
// and each row is summed in the order of the list at any thread count.
void run(const ScatterSpmm& kernel, CpuStream&) {
  const std::int64_t rows = kernel.y.shape[0];
  const std::int64_t tasks = task_count(kernel.rows.numel(), kernel.y.shape[1], num_threads());
  const auto scatter = REPRISE_DISPATCH(scatter_rows);
  parallel_tasks(tasks, [&](std::int64_t task) {
    scatter(kernel, rows * task / tasks, rows * (task + 1) / tasks);
  });
}

void run(const Sddmm& kernel, CpuStream&) {
  const auto sample = REPRISE_DISPATCH(sample_entries);
  const std::int64_t used = kernel.offsets.data<std::int32_t>()[kernel.offsets.numel() - 1];
  kernels::parallel_for(used, cpu::items_per_task(round_up(kernel.a.shape[1], 16)),
                        [&](std::int64_t begin, std::int64_t end) { sample(kernel, begin, end); });
  float* values = kernel.values.data();
  std::fill(values + used * kernel.heads(), values + kernel.values.numel(), 0.f);
}

}  // namespace reprise::detail
#endif
