// Float32 arithmetic for the pipeline of gemm_pipeline.cuh.
//
// A thread reads squares of a for its own rows and of b for its own columns, and multiplies them in
// registers: with the large tile, 256 multiply-adds for 16 loads from shared memory.
#pragma once

#include "cuda/gemm/gemm_pipeline.cuh"

namespace reprise::detail::cuda {

struct Fp32 {
  /// A step's arithmetic outlasts a copy, and two large stages fit the 64 KB of sm_75.
  static constexpr int kStages = 2;

  template <int kPatches, class PanelA, class PanelB>
  __device__ static void multiply(PatchSums (&sums)[kPatches], const PanelA& a, const PanelB& b,
                                  const WarpPlace& warp) {
#pragma unroll 2
    for (int depth = 0; depth < kDepth; depth += kQuad) {
      const Square columns[2] = {b.square(warp.first_column(0), depth),
                                 b.square(warp.first_column(1), depth)};
#pragma unroll
      for (int patch = 0; patch < kPatches; ++patch) {
        add_product(sums[patch], a.square(warp.first_row(patch), depth), columns);
      }
    }
  }

  __device__ static void add_product(PatchSums& sums, const Square& rows,
                                     const Square (&columns)[2]) {
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
#pragma unroll
        for (int j = 0; j < 2 * kQuad; ++j) {
          float& sum = sums.at[i][j / kQuad].at[j % kQuad];
          sum = fmaf(rows.at[i][k], columns[j / kQuad].at[j % kQuad][k], sum);
        }
      }
    }
  }
};

}  // namespace reprise::detail::cuda
