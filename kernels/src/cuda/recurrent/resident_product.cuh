// The persistent LSTM's recurrent product for two rows, by a block that keeps all of the weights on
// its chip.
//
// The block has a thread for each cell: thread 2u + r has unit u of row r. A thread holds eight
// columns of the weights over a share of the depth, so that each 16 bytes of a row that it reads
// from shared memory serve 32 multiply-adds. The 4 or 16 neighbouring threads that have the same
// columns then add up their sums by shuffles, giving half of them away each time, until every
// thread is left with its own cell's. A thread numbers rows and columns by XOR with its own, so the
// half that it gives away is always the upper one, and no register is chosen at run time.
#pragma once

#include <algorithm>

#include "cuda/recurrent/sweep.h"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail::cuda {

inline constexpr int kResidentRows = 2;

/// Forward, a cell gives one value to the product and takes four. Backward it is the other way.
template <int kHidden, int kGiven>
class ResidentProduct {
  static constexpr int kThreads = kResidentRows * kHidden;
  static constexpr int kTaken = kGates / kGiven;
  static constexpr int kLength = kHidden * kGiven;
  static constexpr int kColumns = 8;
  static constexpr int kLanes = kResidentRows * kColumns / kTaken;
  /// A chunk is four floats of depth for each of those lanes.
  static constexpr int kChunks = kLength / (kLanes * kQuad);
  /// A thread has a quad for each chunk and column. Up to 180 of its 255 registers hold them, and
  /// shared memory holds the rest: at most 76 KB, which leaves room on a consumer GPU.
  static constexpr int kQuads = kChunks * kColumns;
  static constexpr int kQuadsInRegisters = std::min(kQuads, 45);
  /// The two rows lie half of the banks apart.
  static constexpr int kRowStride = kLength + kWarp / 2;
  static constexpr int kOperandFloats = kResidentRows * kRowStride;

 public:
  static constexpr int kSharedFloats =
      2 * kOperandFloats + (kQuads - kQuadsInRegisters) * kThreads * kQuad;

  __device__ static int row() { return static_cast<int>(threadIdx.x % kResidentRows); }
  __device__ static int unit() { return static_cast<int>(threadIdx.x / kResidentRows); }

  /// `weights` has a line of kLength floats for each column.
  __device__ ResidentProduct(const float* weights, float* shared) : shared_(shared) {
    // The weights for shared memory come first, while there are registers to pass through.
#pragma unroll
    for (int index = kQuads - 1; index >= 0; --index) {
      const int column = (unit() * kTaken) ^ (index % kColumns);
      const Quad<> quad =
          load_pack<kQuad>(weights + (column * kLength + depth_of(index / kColumns)));
      if (index < kQuadsInRegisters) {
        weights_[index] = quad;
      } else {
        store_shared(shared_weights(index), quad);
      }
    }
  }

  /// Makes this cell's part of the next operand known. All threads of the block must call.
  __device__ void give(const Pack<float, kGiven>& values) {
    // Two operands take turns, so that one barrier a step is enough.
    operand_ = kOperandFloats - operand_;
    store_shared(shared_ + (operand_ + row() * kRowStride + unit() * kGiven), values);
    __syncthreads();
  }

  /// This cell's part of the product. All threads of the block must call.
  __device__ Pack<float, kTaken> take() const {
    float sums[kResidentRows][kColumns] = {};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) add_chunk(sums, chunk);

#pragma unroll
    for (int j = 0; j < kColumns; ++j) sums[0][j] += exchange(sums[1][j], 1);
    halve<kColumns>(sums[0]);
    Pack<float, kTaken> own;
#pragma unroll
    for (int j = 0; j < kTaken; ++j) own.at[j] = sums[0][j];
    return own;
  }

 private:
  __device__ static int depth_of(int chunk) {
    return (chunk * kLanes + static_cast<int>(threadIdx.x % kLanes)) * kQuad;
  }

  __device__ float* shared_weights(int index) const {
    const int line = index - kQuadsInRegisters;
    return shared_ +
           (2 * kOperandFloats + (line * kThreads + static_cast<int>(threadIdx.x)) * kQuad);
  }

  __device__ void add_chunk(float (&sums)[kResidentRows][kColumns], int chunk) const {
    Quad<> rows[kResidentRows];
#pragma unroll
    for (int r = 0; r < kResidentRows; ++r) {
      rows[r] = load_pack<kQuad>(shared_ + (operand_ + (row() ^ r) * kRowStride + depth_of(chunk)));
    }
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const int index = chunk * kColumns + j;
      const Quad<> column =
          index < kQuadsInRegisters ? weights_[index] : load_pack<kQuad>(shared_weights(index));
#pragma unroll
      for (int i = 0; i < kResidentRows * kQuad; ++i) {
        float& sum = sums[i / kQuad][j];
        sum = fmaf(rows[i / kQuad].at[i % kQuad], column.at[i % kQuad], sum);
      }
    }
  }

  template <int kCount>
  __device__ static void halve(float (&sums)[kColumns]) {
    if constexpr (kCount > kTaken) {
#pragma unroll
      for (int j = 0; j < kCount / 2; ++j)
        sums[j] += exchange(sums[j + kCount / 2], kCount / kTaken);
      halve<kCount / 2>(sums);
    }
  }

  Quad<> weights_[kQuadsInRegisters];
  float* shared_;
  int operand_ = 0;
};

}  // namespace reprise::detail::cuda
