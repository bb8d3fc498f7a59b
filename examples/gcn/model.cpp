// The forward pass of a GCN, GraphSAGE or GAT, its training step and its accuracy.
#include "model.h"

#include <fmt/format.h>

namespace examples::gcn {

using namespace reprise;

namespace {

Layer make_layer(const ModelOptions& options, std::size_t position) {
  const std::int64_t in = options.widths[position];
  const std::int64_t out = options.widths[position + 1];
  if (options.conv == Conv::gcn) return graph::GcnConv(in, out, {.algorithm = options.algorithm});
  if (options.conv == Conv::sage) return graph::SageConv(in, out);
  const std::int64_t heads = position + 2 == options.widths.size() ? 1 : options.heads;
  if (out % heads != 0) {
    throw Error(fmt::format(
        "{} heads cannot share a width of {}. Make --hidden a multiple of --heads.", heads, out));
  }
  return graph::GatConv(in, out / heads, {.heads = heads, .dropout = options.hidden_dropout});
}

Tensor convolve(const Layer& layer, const graph::Graph& graph, const Features& features) {
  return std::visit([&](const auto& conv, const auto& x) { return conv(graph, x); }, layer,
                    features);
}

}  // namespace

Gcn::Gcn(const ModelOptions& options)
    : input_dropout_(options.input_dropout), hidden_dropout_(options.hidden_dropout) {
  for (std::size_t i = 0; i + 1 < options.widths.size(); ++i) {
    convs_.push_back(make_layer(options, i));
  }
}

Tensor Gcn::operator()(std::span<const graph::Graph> graphs, const Features& features) const {
  return convolve(convs_.back(), graphs.back(), embed(graphs, features));
}

Features Gcn::embed(std::span<const graph::Graph> graphs, const Features& features) const {
  Features h =
      std::visit([&](const auto& x) -> Features { return dropout(x, input_dropout_); }, features);
  for (std::size_t i = 0; i + 1 < convs_.size(); ++i) {
    h = dropout(convolve(convs_[i], graphs[graphs.size() == 1 ? 0 : i], h), hidden_dropout_,
                {.activation = Activation::relu});
  }
  return h;
}

void Gcn::visit_fields(FieldVisitor& visit) {
  for (std::size_t i = 0; i < convs_.size(); ++i) visit(fmt::format("conv{}", i + 1), convs_[i]);
}

Batch whole_graph(const Task& task) {
  return {{task.graph}, task.features, task.labels, task.train};
}

Batch training_batch(const Task& task, int depth) {
  constexpr int kMaxFieldDepth = 4;
  // Otherwise the field is nearly the whole graph, and a copy for each layer only costs memory.
  const bool few_are_labelled = 4 * task.train.numel() <= task.graph.num_nodes();
  if (!few_are_labelled || depth > kMaxFieldDepth) return whole_graph(task);
  const graph::ReceptiveField field(task.graph, task.train, depth);
  const auto rows_of = [&](const auto& x) -> Features { return index_select(x, 0, field.nodes); };
  return {field.layers, std::visit(rows_of, task.features),
          index_select(task.labels, 0, task.train)};
}

nn::Adam make_optimizer(const Gcn& model, double lr, double weight_decay) {
  return nn::Adam(
      model,
      {.lr = lr, .groups = {{.parameters = model.first_layer(), .weight_decay = weight_decay}}});
}

Tensor train_step(const Gcn& model, nn::Adam& adam, const Batch& batch) {
  Tensor loss =
      cross_entropy(model(batch.graphs, batch.features), batch.labels, {.rows = batch.rows});
  adam.update(backward(loss));
  return loss;
}

Tensor evaluate(const Gcn& model, const Task& task) {
  const EvalMode eval;
  const NoGrad no_grad;
  const Tensor is_right = argmax(model({&task.graph, 1}, task.features), 1) == task.labels;
  const auto accuracy = [&](const Tensor& nodes) { return mean(index_select(is_right, 0, nodes)); };
  return stack({accuracy(task.train), accuracy(task.validation), accuracy(task.test)});
}

}  // namespace examples::gcn
