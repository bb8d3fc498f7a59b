// The part of our LSTM that must take the steps in order. Products over all steps do the rest.
//
// A cell is one hidden unit of one row. Its four gates are neighbours, [..., hidden, 4], so that
// one thread moves them with one instruction. A pointer that is optional is null if left out.
#pragma once

#include <cstdint>

#include "cuda/tuner/composite.h"
#include "reprise/kernels/detail/lstm.h"

namespace reprise::detail::cuda {

inline constexpr int kGates = 4;

struct Sweep {
  std::int64_t steps, batch, hidden;
  /// Forward it is [padded hidden, 4, padded hidden], backward [padded hidden, padded hidden, 4]:
  /// either way a line for each column of the recurrent product. The padding is zero.
  const float* weights;
  /// [steps, batch, hidden, 4]. Forward turns the inputs' share into the gates' values, if it
  /// trains, and backward turns those into the gradients of the gates' arguments.
  float* gates;
  float* cells;  ///< [steps, batch, hidden]: c before each step. Only if the layer trains.
  bool is_gru;
};

struct ForwardSweep : Sweep {
  const float* base;     ///< [batch, hidden, 4]: the share of the constants and the bias.
  const float *h0, *c0;  ///< Optional.
  float *y, *h, *c;
};

struct BackwardSweep : Sweep {
  const float *dy, *dh, *dc;  ///< Optional.
  float* dbase;               ///< [batch, hidden, 4]: the gates' gradients, summed over the steps.
  float *dh0, *dc0;           ///< Optional.
};

/// A launch for each step. It takes any hidden size, unpadded.
void sweep_stepwise(const ForwardSweep& sweep, const LstmLayer& layer, Composite& composite);
void sweep_stepwise(const BackwardSweep& sweep, const LstmLayer& layer, Composite& composite);

/// One launch for all steps.
void sweep_persistent(const ForwardSweep& sweep, const LstmLayer& layer, Composite& composite);
void sweep_persistent(const BackwardSweep& sweep, const LstmLayer& layer, Composite& composite);
/// The size to which the persistent sweeps pad `hidden`.
std::int64_t persistent_hidden(std::int64_t hidden);
bool persistent_fits(const LstmLayer& layer, int device);

/// to[t, row] is from[t + shift, row] if the row has that step, or else the optional
/// `outside[row]`.
void shift_steps(const View& to, const View& from, int shift, const View& outside,
                 const LstmLayer& layer, const CudaStream& stream);

}  // namespace reprise::detail::cuda
