// What one LSTM or GRU cell does in one step, and which steps a row takes.
#pragma once

#include <cstdint>

#include "cuda/index/index_reader.cuh"
#include "cuda/recurrent/sweep.h"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail::cuda {

/// The four gates: input, forget, candidate and output. A GRU has r, z, n and b, and its c is h.
using Gates = Pack<float, kGates>;

class Lengths {
 public:
  Lengths(const LstmLayer& layer, const CudaStream& stream)
      : reader_(layer.lengths, layer.steps() + 1, stream),
        given_(layer.lengths.defined()),
        steps_(layer.steps()) {}

  /// A bad length is reported, and counts as 0.
  __device__ std::int64_t of(std::int64_t row) const {
    if (!given_) return steps_;
    const std::int64_t length = reader_[row];
    return reader_.accept(length) ? length : 0;
  }

 private:
  IndexReader reader_;
  bool given_;
  std::int64_t steps_;
};

__device__ inline float load_or_zero(const float* optional, std::int64_t offset) {
  return optional != nullptr ? optional[offset] : 0;
}

__device__ inline Gates operator+(Gates a, const Gates& b) {
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) a.at[gate] += b.at[gate];
  return a;
}

/// The sigmoid by the special function units, since every step waits for it. The error is under
/// 1e-6.
__device__ inline float quick_sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

__device__ inline Gates activated(const Gates& arguments, bool is_gru) {
  const auto [i, f, g, o] = arguments.at;
  const float first = quick_sigmoid(i);
  return {{first, quick_sigmoid(f), tanhf(is_gru ? fmaf(first, o, g) : g),
           is_gru ? o : quick_sigmoid(o)}};
}

__device__ inline float next_c(const Gates& gates, float c) {
  const auto [i, f, g, o] = gates.at;
  return fmaf(f, c, i * g);
}

struct State {
  float h, c;
};

__device__ inline State advance(const Gates& gates, float c_before, bool is_gru) {
  if (is_gru) {
    const float h = fmaf(gates.at[1], c_before - gates.at[2], gates.at[2]);
    return {h, h};
  }
  const float c = next_c(gates, c_before);
  return {gates.at[3] * tanhf(c), c};
}

/// Returns the gradients of the gates' arguments. `dstate` becomes what reaches the state before
/// the step other than through the recurrent product. A step that is not `taken` passes it all on.
__device__ inline Gates retreat(const Gates& gates, float c_before, float dy, bool taken,
                                bool is_gru, State& dstate) {
  const float dh = dstate.h + dy;
  if (is_gru) {
    const auto [r, z, n, b] = gates.at;
    const float da = dh * (1 - z) * fmaf(-n, n, 1);
    dstate.h = taken ? dh * z : dstate.h;
    return taken ? Gates{{da * (b * r * (1 - r)), dh * ((c_before - n) * z * (1 - z)), da, da * r}}
                 : Gates{};
  }
  const auto [i, f, g, o] = gates.at;
  const float squashed = tanhf(next_c(gates, c_before));
  const float dc = fmaf(dh, o * fmaf(-squashed, squashed, 1), dstate.c);
  const Gates dgates{{dc * (g * i * (1 - i)), dc * (c_before * f * (1 - f)),
                      dc * (i * fmaf(-g, g, 1)), dh * (squashed * o * (1 - o))}};
  dstate = taken ? State{0, dc * f} : dstate;
  return taken ? dgates : Gates{};
}

}  // namespace reprise::detail::cuda
