// The LSTM layer: stacked, optionally bidirectional, for sequences of varying length.
#pragma once

#include <cstdint>

#include "reprise/core/parameter.h"
#include "reprise/core/random.h"
#include "reprise/core/walk.h"

namespace reprise::nn {

struct LstmOptions {
  int num_layers = 1;
  bool bias = true;
  /// Sequences are [batch, steps, features] and not [steps, batch, features]. States keep their
  /// shape.
  bool batch_first = false;
  double dropout = 0;  ///< On the output of each layer but the last.
  bool bidirectional = false;
};

/// The hidden state and the cell state, each [layers * directions, batch, hidden_size].
struct LstmState {
  Tensor h = {}, c = {};
  REPRISE_FIELDS(h, c)
};

/// What a call may take besides the sequence.
struct LstmInputs {
  LstmState initial = {};  ///< Left out, it is zero.
  /// Integers [batch], from 0 to the number of steps, in any order. What follows a sequence's
  /// length is padding: it is never read, its output is zero, and the final state is that before
  /// it.
  Tensor lengths = {};
  /// [batch, n]: the last n input features, where they are the same at every step. The result is
  /// that of appending them to each step, but they are projected once.
  Tensor constant = {};
  Generator* generator = nullptr;  ///< For dropout. Left out, this thread's generator.
};

struct LstmResult {
  Tensor output;    ///< The last layer's h at every step, with both directions side by side.
  LstmState state;  ///< After the last step.
  REPRISE_FIELDS(output, state)
};

/// The parameters of one layer in one direction. Their rows are the input, forget, cell and output
/// gates.
struct LstmWeights {
  Parameter weight_ih;         ///< [4 hidden_size, the layer's inputs]
  Parameter weight_hh;         ///< [4 hidden_size, hidden_size]
  Parameter bias_ih, bias_hh;  ///< [4 hidden_size]
  REPRISE_FIELDS(weight_ih, weight_hh, bias_ih, bias_hh)
};

/// A long short-term memory with PyTorch's results and parameter names ("weight_ih_l0",
/// "bias_hh_l1_reverse"). Each layer and direction is one op over the whole sequence.
class Lstm {
 public:
  Lstm() = default;
  /// `input_size` includes constant inputs. Parameters start uniform in +-1 / sqrt(hidden_size).
  Lstm(std::int64_t input_size, std::int64_t hidden_size, const LstmOptions& options = {});

  LstmResult operator()(const Tensor& x, const LstmInputs& inputs = {}) const;

  std::int64_t input_size() const { return input_size_; }
  std::int64_t hidden_size() const { return hidden_size_; }
  const LstmOptions& options() const { return options_; }
  LstmWeights& weights(int layer = 0, bool reverse = false);
  const LstmWeights& weights(int layer = 0, bool reverse = false) const;

  void visit_fields(FieldVisitor& visit);

 private:
  std::int64_t input_size_ = 0, hidden_size_ = 0;
  LstmOptions options_;
  detail::LayerList<LstmWeights> weights_;  // By layer, then direction.
};

}  // namespace reprise::nn
