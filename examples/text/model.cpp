// The transformer's forward pass, its optimizer and its training step.
#include "model.h"

namespace examples::text {

using namespace reprise;

Model::Model(const Architecture& sizes)
    : embedding_token(sizes.vocabulary, sizes.width),
      embedding_pos(sizes.max_length, sizes.width),
      transformer(sizes.width, sizes.heads, static_cast<int>(sizes.layers),
                  {.dim_feedforward = sizes.feedforward,
                   .dropout = sizes.dropout,
                   .activation = nn::TransformerActivation::gelu,
                   .norm_first = true,
                   .quiet_softmax = sizes.quiet_softmax}),
      output(sizes.width, sizes.classes),
      architecture(sizes) {
  for (const nn::Embedding* table : {&embedding_token, &embedding_pos}) {
    assign(table->weight, table->weight.value() * sizes.embedding_stddev);
  }
}

Tensor Model::operator()(const Batch& batch) const {
  const Tensor x = (embedding_token(batch.ids) + embedding_pos(batch.positions)) * 0.5f;
  return output(transformer.first_tokens(x, {.offsets = batch.offsets}));
}

nn::Adam make_optimizer(const Model& model, const nn::Schedule& lr) {
  return nn::Adam(model, {.lr = lr, .eps = 1e-5, .weight_decay = 5e-5});
}

Tensor train_step(const Tensor& logits, const Tensor& labels, nn::Optimizer& optimizer,
                  const StepOptions& options) {
  const Tensor loss = cross_entropy(logits, labels, {.label_smoothing = options.label_smoothing});
  Gradients gradients = backward(loss);
  options.group.average(gradients, labels.numel());
  if (options.max_gradient_norm > 0) nn::clip_grad_norm(gradients, options.max_gradient_norm);
  optimizer.update(gradients);
  return options.group.average(loss, labels.numel());
}

}  // namespace examples::text
