// The LSTM layer: stacked, optionally bidirectional, for sequences of varying length. The GRU of
// gru.h shares its options and its weights' form.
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
/// gates. A GRU has three blocks of rows: reset, update and new.
struct LstmWeights {
  Parameter weight_ih;         ///< [4 hidden_size, the layer's inputs]
  Parameter weight_hh;         ///< [4 hidden_size, hidden_size]
  Parameter bias_ih, bias_hh;  ///< [4 hidden_size]
  REPRISE_FIELDS(weight_ih, weight_hh, bias_ih, bias_hh)
};

}  // namespace reprise::nn

namespace reprise::detail {

/// What Lstm and Gru share.
class Recurrent {
 public:
  std::int64_t input_size() const { return input_size_; }
  std::int64_t hidden_size() const { return hidden_size_; }
  const nn::LstmOptions& options() const { return options_; }
  nn::LstmWeights& weights(int layer = 0, bool reverse = false);
  const nn::LstmWeights& weights(int layer = 0, bool reverse = false) const;

  void visit_fields(FieldVisitor& visit);

 protected:
  explicit Recurrent(bool is_gru) : is_gru_(is_gru) {}
  Recurrent(bool is_gru, std::int64_t input_size, std::int64_t hidden_size,
            const nn::LstmOptions& options);

  nn::LstmResult run(const Tensor& x, const nn::LstmInputs& inputs) const;

 private:
  const char* name() const { return is_gru_ ? "Gru" : "Lstm"; }

  bool is_gru_;
  std::int64_t input_size_ = 0, hidden_size_ = 0;
  nn::LstmOptions options_;
  LayerList<nn::LstmWeights> weights_;  // By layer, then direction.
};

/// One layer's parameters, uniform in +-1 / sqrt(hidden).
nn::LstmWeights recurrent_weights(const char* layer, int gates, std::int64_t inputs,
                                  std::int64_t hidden, bool bias);

}  // namespace reprise::detail

namespace reprise::nn {

/// A long short-term memory with PyTorch's results and parameter names ("weight_ih_l0",
/// "bias_hh_l1_reverse"). Each layer and direction is one op over the whole sequence.
class Lstm : public detail::Recurrent {
 public:
  Lstm() : Recurrent(false) {}
  /// `input_size` includes constant inputs. Parameters start uniform in +-1 / sqrt(hidden_size).
  Lstm(std::int64_t input_size, std::int64_t hidden_size, const LstmOptions& options = {})
      : Recurrent(false, input_size, hidden_size, options) {}

  LstmResult operator()(const Tensor& x, const LstmInputs& inputs = {}) const {
    return run(x, inputs);
  }
};

/// One layer in one direction, on weights of your own in the shapes of `LstmWeights`. A variant
/// that ties, masks or rearranges its gates gets the fused kernels so. `bias` may be undefined.
LstmResult lstm(const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh,
                const Tensor& bias, const LstmInputs& inputs = {});

struct CellOptions {
  bool bias = true;
};

/// One step of an LSTM, in plain ops, for a loop of your own. It has second derivatives.
struct LstmCell : LstmWeights {
  LstmCell() = default;
  LstmCell(std::int64_t input_size, std::int64_t hidden_size, const CellOptions& options = {})
      : LstmWeights(
            detail::recurrent_weights("LstmCell", 4, input_size, hidden_size, options.bias)) {}

  /// x is [batch, input_size], and h and c are [batch, hidden_size]. Left out, they are zero.
  LstmState operator()(const Tensor& x, const LstmState& state = {}) const;
};

}  // namespace reprise::nn
