// Unfused reference implementations of softmax, norms, attention, LSTM and convolution (im2col).
#include "doctor/composed.h"

#include <cmath>
#include <vector>

namespace bench::composed {
namespace {

using namespace reprise;

constexpr ReduceOptions kKeep{.keepdim = true};

Tensor standardised(const Tensor& x, const Dims& axes) {
  const Tensor centred = x - mean(x, axes, kKeep);
  return centred / sqrt(mean(centred * centred, axes, kKeep) + 1e-5);
}

}  // namespace

Tensor softmax(const Tensor& x) {
  const Tensor powers = exp(x - amax(x.detach(), -1, kKeep));
  return powers / sum(powers, -1, kKeep);
}

Tensor layer_norm(const Tensor& x) { return standardised(x, -1); }
Tensor batch_norm(const Tensor& x) { return standardised(x, {0, 2, 3}); }

Tensor group_norm(const Tensor& x, std::int64_t groups) {
  return reshape(standardised(reshape(x, {x.size(0), groups, -1}), -1), x.shape());
}

Tensor max_pool(const Tensor& x) {
  return amax(reshape(x, {x.size(0), x.size(1), x.size(2) / 2, 2, x.size(3) / 2, 2}), {3, 5});
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  return -mean(log(gather(composed::softmax(logits), 1, unsqueeze(labels, 1))));
}

Tensor attention(const Tensor& x, std::int64_t heads) {
  const Tensor split = transpose(reshape(x, {x.size(0), x.size(1), heads, -1}), 1, 2);
  const Tensor scores =
      matmul(split, transpose(split, 2, 3)) / std::sqrt(static_cast<double>(split.size(3)));
  return reshape(transpose(matmul(reprise::softmax(scores), split), 1, 2), x.shape());
}

Tensor lstm(const Tensor& x, const nn::LstmWeights& weights) {
  const std::int64_t hidden = weights.weight_hh.shape()[1];
  Tensor h = zeros({x.size(1), hidden}, {.device = x.device()});
  Tensor c = h;
  std::vector<Tensor> outputs;
  for (const Tensor& day : split(x, 1, 0)) {
    const std::vector<Tensor> gates = split(linear(day[0], weights.weight_ih, weights.bias_ih) +
                                                linear(h, weights.weight_hh, weights.bias_hh),
                                            hidden, 1);
    c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
    h = outputs.emplace_back(sigmoid(gates[3]) * tanh(c));
  }
  return stack(outputs, 0);
}

Tensor conv2d(const Tensor& x, const Tensor& weight) {
  const std::int64_t height = x.size(2) - weight.size(2) + 1;
  const std::int64_t width = x.size(3) - weight.size(3) + 1;
  std::vector<Tensor> shifted;
  for (std::int64_t row = 0; row < weight.size(2); ++row) {
    for (std::int64_t column = 0; column < weight.size(3); ++column) {
      shifted.push_back(slice(slice(x, 2, row, row + height), 3, column, column + width));
    }
  }
  const Tensor patches = reshape(stack(shifted, 2), {x.size(0), -1, height * width});
  return reshape(matmul(reshape(weight, {weight.size(0), -1}), patches),
                 {x.size(0), weight.size(0), height, width});
}

}  // namespace bench::composed
