// The products inside attention, as in FlashAttention-2, in float32 or on tensor cores.
//
// A block of four warps owns 64 positions, and each warp 16 of them. Their rows, their scores and
// their sums all stay in registers: lane (g, t) holds the rows g and g + 8. Only the other side's
// rows pass through shared memory, with 4 floats of padding that keep both products free of bank
// conflicts.
#pragma once

#include <cstdint>

#include "cuda/gemm/gemm_bf16.cuh"
#include "cuda/runtime/async_copy.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/group.cuh"

namespace reprise::detail::cuda::attention {

inline constexpr int kTile = 64;
inline constexpr int kPatchRows = 16;
inline constexpr int kThreads = kTile / kPatchRows * kWarp;
/// The columns of one tensor-core instruction, and its depth. Tiles are filled up to multiples of
/// it.
inline constexpr int kGroup = 8;

/// A head is taken a slice of its columns at a time. With wide slices the other side comes in
/// shorter tiles, so that a thread needs about as many registers.
inline constexpr int kNarrowSlice = 32;
inline constexpr int kWideSlice = 64;
template <int kSlice>
inline constexpr int kOthers = 1024 / kSlice;

struct Lane {
  __device__ static int g() { return static_cast<int>(threadIdx.x) % kWarp / 4; }
  __device__ static int t() { return static_cast<int>(threadIdx.x) % 4; }
  __device__ static int first_row() { return static_cast<int>(threadIdx.x) / kWarp * kPatchRows; }
  /// Where a patch's `at[i][j]` is in the tile.
  __device__ static int row(int i) { return first_row() + g() + kPatchRows / 2 * i; }
  __device__ static int column(int j) { return j / 2 * kGroup + 2 * t() + j % 2; }

  /// Combines a value of each of the four lanes that share a row.
  template <class Combine>
  __device__ static float along_row(float value, Combine combine) {
    return combine_in_warp(value, 1, 4, combine);
  }
  /// The value that the lane with this `t` has for the same row.
  __device__ static float from(int t, float value) { return __shfl_sync(kWholeWarp, value, t, 4); }
};

/// A lane's part of 16 rows of kWidth results.
template <int kWidth>
struct Patch {
  /// Calls `visit(i, j)` for this lane's elements in the groups that hold the first `columns`.
  template <class Visit>
  __device__ static void for_each(int columns, Visit visit) {
#pragma unroll
    for (int j = 0; j < kWidth / 4; ++j) {
      if (j / 2 * kGroup >= columns) break;
      visit(0, j);
      visit(1, j);
    }
  }

  float at[2][kWidth / 4] = {};
};

/// A slice of a tile's rows of one head in global memory.
struct Rows {
  FloatArray first;
  std::int64_t stride;
  int count, columns;
  const bool* hidden = nullptr;  ///< If not null, the rows that read as 0.

  __device__ bool has(int row) const { return row < count && (hidden == nullptr || !hidden[row]); }
};

/// The owned rows as a product's left operand: `at[i][j]` is the column t + 4j.
template <class Arithmetic, int kSlice>
struct OwnedRows {
  __device__ void load(const Rows& from) {
    from.first.is_bf16 ? load_as<BFloat16>(from) : load_as<float>(from);
  }

  template <class Stored>
  __device__ void load_as(const Rows& from) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int columns = from.has(Lane::row(i)) ? from.columns : 0;
      const auto* row = from.first.elements<Stored>(Lane::row(i) * from.stride + Lane::t());
#pragma unroll
      for (int j = 0; j < kSlice / 4; ++j) {
        at[i][j] = Lane::t() + 4 * j < columns
                       ? Arithmetic::round(static_cast<float>(row[std::ptrdiff_t{4} * j]))
                       : 0;
      }
    }
  }

  float at[2][kSlice / 4] = {};
};

/// The other side's rows in shared memory.
template <class Arithmetic, int kSlice>
struct OtherRows {
  static constexpr int kAcross = kSlice / kQuad;
  static constexpr int kLoads = kOthers<kSlice> * kAcross / kThreads;

  __device__ static int row_of(int load) {
    return (load * kThreads + static_cast<int>(threadIdx.x)) / kAcross;
  }
  __device__ static int column() { return static_cast<int>(threadIdx.x) % kAcross * kQuad; }

  /// Where four bfloat16s land: in one half of their floats, by turns, which avoids bank conflicts.
  __device__ std::uint32_t* landing(int load) {
    return reinterpret_cast<std::uint32_t*>(&at[row_of(load)][column() + threadIdx.x / 8 % 2 * 2]);
  }

  /// Starts this thread's copies. Rows and columns that `from` lacks become 0.
  __device__ void start(const Rows& from) {
    const bool in_quads = is_aligned(from.first.address) && from.stride % kQuad == 0;
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int row = row_of(load);
      const int present = from.has(row) ? max(min(from.columns - column(), kQuad), 0) : 0;
      const std::int64_t offset = present > 0 ? row * from.stride + column() : 0;
      if (from.first.is_bf16) {
        start_copy(landing(load), from.first.elements<std::uint16_t>(offset), present > 0);
        continue;
      }
      const float* source = from.first.elements<float>(offset);
      float* target = &at[row][column()];
      if (in_quads) {
        start_copy<kQuad>(target, source, present);
        continue;
      }
#pragma unroll
      for (int i = 0; i < kQuad; ++i)
        start_copy<1>(target + i, source + (i < present ? i : 0), i < present ? 1 : 0);
    }
  }

  /// Once they have arrived. So each element is widened or rounded once, and not by each warp that
  /// reads it.
  __device__ void convert_own_copies(bool are_bf16) {
    if (Arithmetic::kTakesBf16 && are_bf16) {
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const auto [words] = load_pack<2>(landing(load));
        store_shared(&at[row_of(load)][column()], Quad<>{{half_of(words, 0), half_of(words, 1),
                                                          half_of(words, 2), half_of(words, 3)}});
      }
    }
    if constexpr (Arithmetic::kRoundsOnArrival) {
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        Quad<> quad = load_pack<kQuad>(&at[row_of(load)][column()]);
#pragma unroll
        for (float& value : quad.at) value = Arithmetic::round(value);
        store_shared(&at[row_of(load)][column()], quad);
      }
    }
  }

  alignas(kVectorBytes) float at[kOthers<kSlice>][kSlice + kQuad];
};

// An arithmetic has two products, of which only the first `others` rows and `columns` count:
//   add_scores:   scores[row][other] += owned[row][column] rows[other][column]
//   add_weighted: sums[row][column] += weights[row][other] rows[other][column]

struct InFloat32 {
  static constexpr bool kRoundsOnArrival = false, kTakesBf16 = false;
  __device__ static float round(float x) { return x; }
  __device__ static float exp(float x) { return math::exp(x); }

  template <int kSlice>
  __device__ static void add_scores(Patch<kOthers<kSlice>>& scores,
                                    const OwnedRows<InFloat32, kSlice>& owned,
                                    const OtherRows<InFloat32, kSlice>& rows, int others,
                                    int columns) {
#pragma unroll
    for (int k = 0; k < kSlice; k += kQuad) {
      if (k >= columns) break;
      float left[2][kQuad];
#pragma unroll
      for (int n = 0; n < 2 * kQuad; ++n) {
        left[n / kQuad][n % kQuad] = Lane::from(n % kQuad, owned.at[n / kQuad][k / kQuad]);
      }
      Quad<> right;
      scores.for_each(others, [&](int i, int j) {
        if (i == 0) right = load_pack<kQuad>(&rows.at[Lane::column(j)][k]);
#pragma unroll
        for (int d = 0; d < kQuad; ++d)
          scores.at[i][j] = fmaf(left[i][d], right.at[d], scores.at[i][j]);
      });
    }
  }

  template <int kSlice>
  __device__ static void add_weighted(Patch<kSlice>& sums, const Patch<kOthers<kSlice>>& weights,
                                      const OtherRows<InFloat32, kSlice>& rows, int others,
                                      int columns) {
#pragma unroll
    for (int j = 0; j < kOthers<kSlice> / 4; ++j) {
      if (j / 2 * kGroup >= others) break;
#pragma unroll 1
      for (int t = 0; t < 4; ++t) {
        const float left[2] = {Lane::from(t, weights.at[0][j]), Lane::from(t, weights.at[1][j])};
        const float* right = rows.at[j / 2 * kGroup + 2 * t + j % 2];
        sums.for_each(columns, [&](int i, int n) {
          // A weight of 0 would not cancel the NaN of a row that is not seen.
          const float term = right[Lane::column(n)];
          sums.at[i][n] = left[i] == 0 ? sums.at[i][n] : fmaf(left[i], term, sums.at[i][n]);
        });
      }
    }
  }
};

struct InTf32 {
  static constexpr bool kRoundsOnArrival = true, kTakesBf16 = false;
  __device__ static float round(float x) { return __uint_as_float(to_tf32(x)); }
  /// The exponential by the special function unit, whose error is far below TF32's.
  __device__ static float exp(float x) { return __expf(x); }

  /// Adds a group of 8 columns from j on. `left` has the depths t and t + 4 of each row.
  template <int kWidth>
  __device__ static void mma([[maybe_unused]] Patch<kWidth>& sums, [[maybe_unused]] int j,
                             [[maybe_unused]] const float (&left)[2][2],
                             [[maybe_unused]] float right, [[maybe_unused]] float deeper_right) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.at[0][j]), "+f"(sums.at[0][j + 1]), "+f"(sums.at[1][j]), "+f"(sums.at[1][j + 1])
        : "r"(__float_as_uint(left[0][0])), "r"(__float_as_uint(left[1][0])),
          "r"(__float_as_uint(left[0][1])), "r"(__float_as_uint(left[1][1])),
          "r"(__float_as_uint(right)), "r"(__float_as_uint(deeper_right)));
#endif
  }

  template <int kSlice>
  __device__ static void add_scores(Patch<kOthers<kSlice>>& scores,
                                    const OwnedRows<InTf32, kSlice>& owned,
                                    const OtherRows<InTf32, kSlice>& rows, int others,
                                    int columns) {
#pragma unroll
    for (int k = 0; k < kSlice / 4; k += 2) {
      if (4 * k >= columns) break;
      const float left[2][2] = {{owned.at[0][k], owned.at[0][k + 1]},
                                {owned.at[1][k], owned.at[1][k + 1]}};
#pragma unroll
      for (int j = 0; j < kOthers<kSlice> / 4; j += 2) {
        if (4 * j >= others) break;
        const float* right = &rows.at[4 * j + Lane::g()][4 * k + Lane::t()];
        mma(scores, j, left, right[0], right[4]);
      }
    }
  }

  /// The order of a sum's terms is free, so the columns 2t and 2t + 1 in which a lane has its
  /// weights serve as the depths t and t + 4, and no weight moves between lanes.
  template <int kSlice>
  __device__ static void add_weighted(Patch<kSlice>& sums, const Patch<kOthers<kSlice>>& weights,
                                      const OtherRows<InTf32, kSlice>& rows, int others,
                                      int columns) {
#pragma unroll
    for (int k = 0; k < kOthers<kSlice> / 4; k += 2) {
      if (4 * k >= others) break;
      const float left[2][2] = {{round(weights.at[0][k]), round(weights.at[0][k + 1])},
                                {round(weights.at[1][k]), round(weights.at[1][k + 1])}};
#pragma unroll
      for (int j = 0; j < kSlice / 4; j += 2) {
        if (4 * j >= columns) break;
        mma(sums, j, left, rows.at[Lane::column(k)][4 * j + Lane::g()],
            rows.at[Lane::column(k + 1)][4 * j + Lane::g()]);
      }
    }
  }
};

/// As `InTf32`, with twice the depth: a register holds two of a lane's depths, and is rounded as
/// they are paired.
struct InBf16 {
  static constexpr bool kRoundsOnArrival = false, kTakesBf16 = true;
  __device__ static float round(float x) { return x; }
  __device__ static float exp(float x) { return __expf(x); }

  /// The four depths of this lane from k on, of both its rows.
  struct Left {
    template <int kDepths>
    __device__ Left(const float (&rows)[2][kDepths], int k)
        : at{to_bf16_pair(rows[0][k], rows[0][k + 1]), to_bf16_pair(rows[1][k], rows[1][k + 1]),
             to_bf16_pair(rows[0][k + 2], rows[0][k + 3]),
             to_bf16_pair(rows[1][k + 2], rows[1][k + 3])} {}

    std::uint32_t at[4];
  };

  /// Adds a group of 8 columns from j on.
  template <int kWidth>
  __device__ static void mma([[maybe_unused]] Patch<kWidth>& sums, [[maybe_unused]] int j,
                             [[maybe_unused]] const Left& left,
                             [[maybe_unused]] const Quad<>& right) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.at[0][j]), "+f"(sums.at[0][j + 1]), "+f"(sums.at[1][j]), "+f"(sums.at[1][j + 1])
        : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]),
          "r"(to_bf16_pair(right.at[0], right.at[1])), "r"(to_bf16_pair(right.at[2], right.at[3])));
#endif
  }

  template <int kSlice>
  __device__ static void add_scores(Patch<kOthers<kSlice>>& scores,
                                    const OwnedRows<InBf16, kSlice>& owned,
                                    const OtherRows<InBf16, kSlice>& rows, int others,
                                    int columns) {
#pragma unroll
    for (int k = 0; k < kSlice / 4; k += 4) {
      if (4 * k >= columns) break;
      const Left left(owned.at, k);
#pragma unroll
      for (int j = 0; j < kOthers<kSlice> / 4; j += 2) {
        if (4 * j >= others) break;
        const float* right = &rows.at[4 * j + Lane::g()][4 * k + Lane::t()];
        mma(scores, j, left, {{right[0], right[4], right[8], right[12]}});
      }
    }
  }

  template <int kSlice>
  __device__ static void add_weighted(Patch<kSlice>& sums, const Patch<kOthers<kSlice>>& weights,
                                      const OtherRows<InBf16, kSlice>& rows, int others,
                                      int columns) {
#pragma unroll
    for (int k = 0; k < kOthers<kSlice> / 4; k += 4) {
      if (4 * k >= others) break;
      const Left left(weights.at, k);
#pragma unroll
      for (int j = 0; j < kSlice / 4; j += 2) {
        if (4 * j >= columns) break;
        const auto right = [&](int depth) {
          return rows.at[Lane::column(k + depth)][4 * j + Lane::g()];
        };
        mma(sums, j, left, {{right(0), right(1), right(2), right(3)}});
      }
    }
  }
};

}  // namespace reprise::detail::cuda::attention
