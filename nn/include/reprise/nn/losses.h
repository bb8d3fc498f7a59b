// Loss functions: cross-entropy, binary cross-entropy, mean squared error, L1 and smooth L1. They
// are ops like any other, so they are in namespace reprise.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise {

enum class Reduction : std::uint8_t {
  mean,  ///< Over the terms that count. With none, it is 0 with a zero gradient, not NaN.
  sum,
  none,
};

struct CrossEntropyOptions {
  /// The rows that count, as a vector of indices or a bool mask. Left out, all do.
  Tensor rows = {};
  Reduction reduction = Reduction::mean;
  /// A row with this label does not count.
  std::int64_t ignore_index = -100;
  /// [classes]: a factor on each class's terms. The mean then divides by the labels' total weight.
  Tensor weight = {};
  /// This share of the target is spread evenly over all classes.
  double label_smoothing = 0;
};

/// -log_softmax(logits)[label] in one pass, for logits [rows, classes] and integer labels [rows].
Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options = {});

struct LossOptions {
  /// Bool, broadcast to the input: the elements that count. Elsewhere the target may be NaN.
  Tensor mask = {};
  Reduction reduction = Reduction::mean;
};

// Input and target have the same shape. Broadcasting [n, 1] against [n] is never what was meant.

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options = {});

struct SmoothL1Options {
  Tensor mask = {};
  Reduction reduction = Reduction::mean;
  double beta = 1;  ///< The error at which the loss turns from quadratic to linear.
};

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1Options& options = {});

}  // namespace reprise
