// Reference implementations of the fused kernels, composed of plain ops: a baseline for their
// speed, and a check of their results.
#pragma once

#include <reprise/reprise.h>

namespace bench::composed {

using reprise::Tensor;

/// `softmax` and `layer_norm` work over the last axis.
Tensor softmax(const Tensor& x);
Tensor layer_norm(const Tensor& x);
/// `batch_norm` and `group_norm` normalise images as in training. Neither scales or shifts.
Tensor batch_norm(const Tensor& x);
Tensor group_norm(const Tensor& x, std::int64_t groups);
/// Pools windows of 2 x 2. The images' sides must be even.
Tensor max_pool(const Tensor& x);
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
/// Self-attention on [batch, length, width], with x as queries, keys and values.
Tensor attention(const Tensor& x, std::int64_t heads);
/// One layer's outputs for [time, batch, inputs].
Tensor lstm(const Tensor& x, const reprise::nn::LstmWeights& weights);
/// Convolves with stride 1 and no padding.
Tensor conv2d(const Tensor& x, const Tensor& weight);

}  // namespace bench::composed
