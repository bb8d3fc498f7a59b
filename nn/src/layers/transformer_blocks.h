// The residual blocks of which transformer encoders and decoders are made, pre-norm or post-norm.
#pragma once

#include <cstddef>

#include "layers/pre_norm.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/fused_dropout.h"
#include "reprise/nn/transformer.h"

namespace reprise::detail {

/// What goes into a block, and what goes around it.
inline PreNorm enter_block(const nn::TransformerOptions& options, const nn::LayerNorm& norm,
                           const Tensor& x) {
  return options.norm_first ? pre_norm(norm, x) : PreNorm{x, x};
}

inline Tensor leave_block(const nn::TransformerOptions& options, const nn::LayerNorm& norm,
                          const Tensor& y, const Tensor& residual) {
  const Tensor sum = dropout_add(y, residual, options.dropout);
  return options.norm_first ? sum : norm(sum);
}

/// `layer(x, arguments...)` in a block.
template <class Layer, class... Arguments>
Tensor in_block(const nn::TransformerOptions& options, const nn::LayerNorm& norm,
                const Layer& layer, const Tensor& x, Arguments&... arguments) {
  const auto [input, residual] = enter_block(options, norm, x);
  return leave_block(options, norm, layer(input, arguments...), residual);
}

/// The last block of a layer, with that norm.
template <class Layer>
Tensor feed_forward(const Layer& layer, const nn::LayerNorm& norm, const Tensor& x) {
  const nn::TransformerOptions& options = layer.options;
  const auto [input, residual] = enter_block(options, norm, x);
  Tensor hidden = layer.linear1(input);
  hidden = options.activation == nn::TransformerActivation::relu
               ? dropout(hidden, options.dropout, {.activation = Activation::relu})
               : gelu_dropout(hidden, options.dropout,
                              {.tanh = options.activation == nn::TransformerActivation::gelu_tanh});
  return leave_block(options, norm, layer.linear2(hidden), residual);
}

inline nn::MultiheadAttentionOptions attention_options(const nn::TransformerOptions& options) {
  return {.dropout = options.dropout,
          .bias = options.bias,
          .batch_first = options.batch_first,
          .quiet_softmax = options.quiet_softmax};
}

inline nn::LayerNormOptions norm_options(const nn::TransformerOptions& options) {
  return {.eps = options.layer_norm_eps, .bias = options.bias};
}

inline void require_layers(const char* name, int count) {
  if (count < 1) fail("{}: the number of layers is {}, but must be at least 1.", name, count);
}

inline void require_caches(const char* name, std::size_t layers, std::size_t caches) {
  if (caches != layers)
    fail("{}: there are {} caches, but each of the {} layers needs one.", name, caches, layers);
}

}  // namespace reprise::detail
