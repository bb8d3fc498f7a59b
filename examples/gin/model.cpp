// The GIN's forward pass and its training step.
#include "model.h"

namespace examples::gin {

using namespace reprise;

Gin::Gin(const ModelOptions& options)
    : mlp({options.hidden, options.hidden, options.classes},
          {.batch_norm = false, .dropout = options.dropout}) {
  for (std::int64_t layer = 0; layer < options.layers; ++layer) {
    const std::int64_t inputs = layer == 0 ? options.features : options.hidden;
    convs.emplace_back(graph::Mlp({inputs, options.hidden, options.hidden}));
  }
}

Tensor Gin::embed(const graph::GraphBatch& batch) const {
  Tensor h = batch.x;
  for (const auto& conv : convs) h = relu(conv(batch.graph, h));
  return h;
}

Tensor Gin::operator()(const graph::GraphBatch& batch) const {
  return mlp(graph::pool(batch, embed(batch)));
}

Tensor train_step(const Gin& model, nn::Adam& adam, const graph::GraphBatch& batch,
                  const distributed::Group& group) {
  const Tensor loss = cross_entropy(model(batch), batch.y);
  Gradients gradients = backward(loss);
  group.average(gradients, batch.size());
  adam.update(gradients);
  return group.average(loss, batch.size());
}

}  // namespace examples::gin
