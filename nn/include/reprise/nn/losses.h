// Loss functions. They are ops like any other, so they are in namespace reprise.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise {

enum class Reduction : std::uint8_t {
  mean,  ///< Over the terms that count. With none, it is 0 with a zero gradient, not NaN.
  sum,
  none,
  batchmean,  ///< The sum over the length of the first axis, which for `kl_div` is the divergence.
};

struct CrossEntropyOptions {
  /// The rows that count, as a vector of indices, or a bool for each label. Left out, all do.
  Tensor rows = {};
  Reduction reduction = Reduction::mean;
  /// A row with this label does not count.
  std::int64_t ignore_index = -100;
  /// [classes]: a factor on each class's terms. The mean then divides by the labels' total weight.
  Tensor weight = {};
  /// This share of the target is spread evenly over all classes.
  double label_smoothing = 0;
};

/// -log_softmax(logits)[label] in one pass, for logits [rows, classes, ...] and integer labels
/// [rows, ...]. Float labels in the shape of the logits are each class's probability.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels,
                     const CrossEntropyOptions& options = {});
/// `cross_entropy` of what has been through `log_softmax` already. The labels are integers.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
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

struct HuberOptions {
  Tensor mask = {};
  Reduction reduction = Reduction::mean;
  double delta = 1;  ///< The error at which the loss turns linear, and its slope from there on.
};

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});

struct KlDivOptions {
  Tensor mask = {};
  Reduction reduction = Reduction::mean;
  bool log_target = false;
};

/// target * (log(target) - input), where the input holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

struct CosineEmbeddingOptions {
  double margin = 0;
  Reduction reduction = Reduction::mean;
};

/// For rows a and b [rows, width]: 1 - their cosine where the target [rows] is 1, and
/// max(0, cosine - margin) where it is -1 or 0.
Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                             const CosineEmbeddingOptions& options = {});

}  // namespace reprise
