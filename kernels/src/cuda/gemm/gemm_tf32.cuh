// TF32 arithmetic on tensor cores, for the pipeline of gemm_pipeline.cuh.
//
// mma.m16n8k8 wants from lane (g, t) the elements (g | g + 8, t | t + 4) of A and (t | t + 4, g) of
// B, and gives it (g | g + 8, 2t | 2t + 1) of D. But which rows, columns and depths of the patch
// those numbers stand for is free, as long as A, B and D agree. They are chosen so that a lane's
// fragments for sixteen instructions are one 4 x 4 square of each panel, in either layout:
//
//   depths t and t + 4 of round r     are depths 4t + 2r and 4t + 2r + 1 of sixteen;
//   rows g and g + 8 of product p     are rows 4g + 2p and 4g + 2p + 1;
//   column g of product q             is column 16 (g % 2) + 4 (g / 2) + q.
//
// The last makes D's columns 2t and 2t + 1 the columns 4t + q and 16 + 4t + q, as in PatchSums.
#pragma once

#include "cuda/gemm/gemm_pipeline.cuh"

namespace reprise::detail::cuda {

/// Rounds to nearest. Tensor cores alone would truncate, which biases every product towards zero.
__device__ inline std::uint32_t to_tf32([[maybe_unused]] float x) {
  std::uint32_t bits = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#endif
  return bits;
}

struct Tf32Square {
  static constexpr int kWords = kQuad;

  __device__ explicit Tf32Square(const Square& square) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
#pragma unroll
      for (int k = 0; k < kQuad; ++k) at[i][k] = to_tf32(square.at[i][k]);
    }
  }

  std::uint32_t at[kQuad][kQuad];
};

/// One instruction: rows i and i + 1 of `a` by column j of `b`, at depths k and k + 1.
__device__ inline void mma([[maybe_unused]] PatchSums& sums, [[maybe_unused]] const Tf32Square& a,
                           [[maybe_unused]] const Tf32Square& b, [[maybe_unused]] int i,
                           [[maybe_unused]] int j, [[maybe_unused]] int k) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.at[i][0].at[j]), "+f"(sums.at[i][1].at[j]), "+f"(sums.at[i + 1][0].at[j]),
        "+f"(sums.at[i + 1][1].at[j])
      : "r"(a.at[i][k]), "r"(a.at[i + 1][k]), "r"(a.at[i][k + 1]), "r"(a.at[i + 1][k + 1]),
        "r"(b.at[j][k]), "r"(b.at[j][k + 1]));
#endif
}

/// `Rounded` is a Square as registers of the instruction that `mma` has for it.
template <class Rounded>
struct TensorCores {
  /// Tensor cores finish a step sooner than a copy arrives, so two are kept in flight.
  static constexpr int kStages = 3;
  /// The depth that the squares of four neighbouring lanes cover.
  static constexpr int kSlice = 4 * kQuad;

  template <int kPatches, class PanelA, class PanelB>
  __device__ static void multiply(PatchSums (&sums)[kPatches], const PanelA& a, const PanelB& b,
                                  const WarpPlace& warp) {
    const int column = warp.column + warp.g % 2 * (kPatch / 2) + warp.g / 2 * kQuad;
#pragma unroll
    for (int slice = 0; slice < kDepth; slice += kSlice) {
      const int depth = slice + kQuad * warp.t;
      const Rounded columns(b.square(column, depth));
#pragma unroll
      for (int patch = 0; patch < kPatches; ++patch) {
        add_product(sums[patch], Rounded(a.square(warp.first_row(patch), depth)), columns);
      }
    }
  }

  __device__ static void add_product(PatchSums& sums, const Rounded& rows, const Rounded& columns) {
#pragma unroll
    for (int k = 0; k < Rounded::kWords; k += 2) {
#pragma unroll
      for (int i = 0; i < kQuad; i += 2) {
#pragma unroll
        for (int j = 0; j < kQuad; ++j) mma(sums, rows, columns, i, j, k);
      }
    }
  }
};

using Tf32 = TensorCores<Tf32Square>;

}  // namespace reprise::detail::cuda
