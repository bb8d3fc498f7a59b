// CRAT-Pred's forward pass, and its training step with a winner-takes-all loss.
#include "model.h"

#include "support/metrics.h"

namespace examples::trajectory {
namespace {

using namespace reprise;

Tensor decode(std::span<const Decoder> decoders, const Tensor& summary, const Batch& batch) {
  std::vector<Tensor> paths;
  for (const Decoder& decoder : decoders) paths.push_back(decoder(summary));
  const Tensor points = reshape(stack(paths, 1), {batch.size(), -1, 2});
  return reshape(matmul(points, batch.to_city), {batch.size(), -1, kFutureSteps, 2});
}

std::span<const Decoder> decoders_of(const Model& model, Phase phase) {
  const std::span all(model.decoders);
  return phase == Phase::first ? all.first(1) : all.subspan(1);
}

Tensor summarize_in(Phase phase, const Model& model, const Batch& batch, InitialState state) {
  const NoGrad frozen(phase == Phase::second);
  const EvalMode running_statistics(phase == Phase::second);
  return model.summarize(batch, state);
}

StepResult end_step(nn::Adam& adam, Gradients gradients, const StepResult& own,
                    const distributed::Group& group) {
  group.sum(gradients);
  adam.update(gradients);
  const Tensor sums = group.all_reduce(stack({own.loss.detach(), own.min_ade}));
  return {sums[0], sums[1]};
}

}  // namespace

Tensor Decoder::operator()(const Tensor& summary) const {
  return output_fc(relu(summary + norm2(weight2(relu(norm1(weight1(summary)))))));
}

Tensor Model::summarize(const Batch& batch, InitialState state) const {
  const graph::GraphBatch& agents = batch.agents;
  const Device device = agents.x.device();
  nn::LstmInputs inputs;
  if (state == InitialState::random) {
    const Shape shape{1, agents.graph.num_nodes(), kWidth};
    inputs.initial = {randn(shape, {.device = device}), randn(shape, {.device = device})};
  }
  Tensor h = encoder(agents.x, inputs).state.h[0];
  h = relu(gcn1(agents.graph, h, graph::Displacements{agents.pos}));
  h = relu(gcn2(agents.graph, h, graph::Displacements{agents.pos}));

  // Only the targets' results are read, so each scene has one query: its first row.
  const Tensor targets = index_select(h, 0, slice(agents.offsets, 0, 0, -1));
  const Tensor one_each = arange(batch.size() + 1, {.dtype = DType::int32, .device = device});
  return attention(targets, h, h, {.offsets = one_each, .key_offsets = agents.offsets});
}

Tensor Model::operator()(const Batch& batch, InitialState state) const {
  return decode(decoders, summarize(batch, state), batch);
}

void Model::visit_fields(FieldVisitor& visit) {
  visit("encoder_lstm.lstm", encoder);
  visit("agent_gnn.gcn1", gcn1);
  visit("agent_gnn.gcn2", gcn2);
  visit("multihead_self_attention.multihead_attention", attention);
  visit("decoder_residual.output", decoders);
}

nn::Adam make_optimizer(const Model& model) { return nn::Adam(model, {.weight_decay = 0.01}); }

StepResult train_step(const Model& model, nn::Adam& adam, const Batch& batch, Phase phase,
                      InitialState state, const distributed::Group& group) {
  const Tensor paths =
      decode(decoders_of(model, phase), summarize_in(phase, model, batch, state), batch);
  const Tensor futures = expand(unsqueeze(batch.agents.y, 1), paths.shape());
  const Tensor losses = sum(smooth_l1_loss(paths, futures, {.reduction = Reduction::none}), {2, 3});
  const Tensor loss = sum(min(losses, 1).values);
  const Tensor min_ade = sum(best_errors(paths.detach(), batch.agents.y).average);
  return end_step(adam, backward(loss), {loss, min_ade}, group);
}

StepResult idle_step(const Model& model, nn::Adam& adam, Phase phase,
                     const distributed::Group& group) {
  nn::ParameterList learned;
  if (phase == Phase::first) learned = {model.encoder, model.gcn1, model.gcn2, model.attention};
  for (const Decoder& decoder : decoders_of(model, phase)) learned.add(decoder);
  const Device device = learned.begin()->parameter.device();
  Gradients gradients;
  for (const auto& [name, parameter] : learned) {
    gradients.set(parameter, zeros(parameter.shape(), {.device = device}));
  }
  const Tensor zero = zeros({}, {.device = device});
  return end_step(adam, gradients, {zero, zero}, group);
}

}  // namespace examples::trajectory
