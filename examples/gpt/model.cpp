// GPT-2's forward pass, the names of its weights in transformers, and its training step.
#include "model.h"

#include <cmath>

namespace examples::gpt {

using namespace reprise;

namespace {

constexpr double kInitialDeviation = 0.02;

void initialize(const Parameter& weight, double deviation) {
  assign(weight, normal(weight.shape(), 0, deviation));
}

}  // namespace

Block::Block(const Config& sizes)
    : ln_1(sizes.width, {.eps = sizes.eps}),
      attn(sizes.width, sizes.heads, {.dropout = sizes.attention_dropout, .batch_first = true}),
      ln_2(sizes.width, {.eps = sizes.eps}),
      up(sizes.width, sizes.feedforward),
      down(sizes.feedforward, sizes.width),
      config(sizes) {
  // What the blocks add to the residual stream is scaled by their number.
  const double residual = kInitialDeviation / std::sqrt(2 * sizes.layers);
  initialize(attn.in_proj_weight, kInitialDeviation);
  initialize(attn.out_proj.weight, residual);
  initialize(up.weight, kInitialDeviation);
  initialize(down.weight, residual);
  assign(up.bias, 0);
  assign(down.bias, 0);
}

Tensor Block::operator()(const Tensor& x, KeyValueCache* cache) const {
  const Tensor attended =
      cache != nullptr ? attn(ln_1(x), *cache) : attn(ln_1(x), {.is_causal = true});
  const Tensor y = x + dropout(attended, config.dropout);
  Tensor hidden = up(ln_2(y));
  hidden = config.activation == nn::TransformerActivation::gelu   ? gelu(hidden)
           : config.activation == nn::TransformerActivation::relu ? relu(hidden)
                                                                  : gelu_tanh(hidden);
  return y + dropout(down(hidden), config.dropout);
}

Gpt::Gpt(const Config& sizes)
    : wte(sizes.vocabulary, sizes.width),
      wpe(sizes.positions, sizes.width),
      ln_f(sizes.width, {.eps = sizes.eps}),
      config(sizes) {
  for (const nn::Embedding* table : {&wte, &wpe})
    assign(table->weight, table->weight.value() * kInitialDeviation);
  for (std::int64_t i = 0; i < sizes.layers; ++i) h.emplace_back(sizes);
}

Tensor Gpt::operator()(const Tensor& ids, Caches* caches) const {
  const Tensor positions = caches != nullptr ? caches->front().positions(ids.size(1))
                                             : arange(ids.size(1), {.device = ids.device()});
  Tensor x = dropout(wte(ids) + wpe(positions), config.embedding_dropout);
  for (std::size_t i = 0; i < h.size(); ++i)
    x = h[i](x, caches != nullptr ? &(*caches)[i] : nullptr);
  return ln_f(x);
}

nn::LoadOptions from_transformers() {
  return {.rename_patterns = {{R"(^transformer\.)", ""},
                              {R"(c_attn\.)", "in_proj_"},
                              {R"(attn\.c_proj)", "attn.out_proj"},
                              {R"(mlp\.c_fc)", "up"},
                              {R"(mlp\.c_proj)", "down"}},
          .transpose = R"(^h\.)",
          .ignore = R"(attn\.(masked_)?bias$|^(lm_head|score|multiple_choice_head)\.)"};
}

Tensor loss_of(const Gpt& model, const Tensor& windows) {
  const Tensor x = model(slice(windows, 1, 0, -1));
  return cross_entropy(model.logits(flatten(x, 0, 1)), flatten(slice(windows, 1, 1)));
}

nn::AdamW make_optimizer(const Gpt& model, const nn::Schedule& lr) {
  nn::ParameterList vectors;
  for (const auto& [name, parameter] : nn::parameters(model)) {
    if (parameter.shape().size() == 1) vectors.add(parameter);
  }
  return nn::AdamW(model, {.lr = lr, .groups = {{.parameters = vectors, .weight_decay = 0}}});
}

Tensor train_step(const Gpt& model, nn::Optimizer& optimizer, const Tensor& windows,
                  const distributed::Group& group) {
  const Tensor loss = loss_of(model, windows);
  Gradients gradients = backward(loss);
  group.average(gradients, windows.size(0));
  nn::clip_grad_norm(gradients, 1);
  optimizer.update(gradients);
  return group.average(loss, windows.size(0));
}

}  // namespace examples::gpt
