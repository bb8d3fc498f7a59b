// bfloat16 arithmetic on tensor cores, for the pipeline of gemm_pipeline.cuh.
//
// mma.m16n8k16 has the fragments of TF32's m16n8k8, with two neighbouring depths in each register.
// So the squares of gemm_tf32.cuh serve as they are, and one round covers their four depths.
#pragma once

#include "cuda/gemm/gemm_tf32.cuh"
#include "cuda/runtime/float_array.cuh"

namespace reprise::detail::cuda {

struct Bf16Square {
  static constexpr int kWords = kQuad / 2;

  __device__ explicit Bf16Square(const Square& square) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
#pragma unroll
      for (int k = 0; k < kQuad; k += 2)
        at[i][k / 2] = to_bf16_pair(square.at[i][k], square.at[i][k + 1]);
    }
  }

  std::uint32_t at[kQuad][kWords];
};

/// One instruction: rows i and i + 1 of `a` by column j of `b`, at the words k and k + 1.
__device__ inline void mma([[maybe_unused]] PatchSums& sums, [[maybe_unused]] const Bf16Square& a,
                           [[maybe_unused]] const Bf16Square& b, [[maybe_unused]] int i,
                           [[maybe_unused]] int j, [[maybe_unused]] int k) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.at[i][0].at[j]), "+f"(sums.at[i][1].at[j]), "+f"(sums.at[i + 1][0].at[j]),
        "+f"(sums.at[i + 1][1].at[j])
      : "r"(a.at[i][k]), "r"(a.at[i + 1][k]), "r"(a.at[i][k + 1]), "r"(a.at[i + 1][k + 1]),
        "r"(b.at[j][k]), "r"(b.at[j][k + 1]));
#endif
}

using Bf16 = TensorCores<Bf16Square>;

}  // namespace reprise::detail::cuda
