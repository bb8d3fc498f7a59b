// The fused kernels' results from plain ops alone: a baseline to time them by, and to check them
// by.
#pragma once

#include <reprise/reprise.h>

namespace bench::composed {

using reprise::Tensor;

/// Over the last axis, as is `layer_norm`.
Tensor softmax(const Tensor& x);
Tensor layer_norm(const Tensor& x);
/// Of images, in training, as is `group_norm`. Neither scales or shifts.
Tensor batch_norm(const Tensor& x);
Tensor group_norm(const Tensor& x, std::int64_t groups);
/// Over windows of 2 x 2, of images whose sides are even.
Tensor max_pool(const Tensor& x);
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
/// Self-attention on [batch, length, width], with x as queries, keys and values.
Tensor attention(const Tensor& x, std::int64_t heads);
/// One layer's outputs for [time, batch, inputs].
Tensor lstm(const Tensor& x, const reprise::nn::LstmWeights& weights);
/// With stride 1 and no padding.
Tensor conv2d(const Tensor& x, const Tensor& weight);

}  // namespace bench::composed
