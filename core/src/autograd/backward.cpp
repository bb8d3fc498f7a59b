// Reverse-mode autograd. `backward` visits the graph in reverse order of creation, which is a
// reverse topological order. Nodes that a gradient function makes are the youngest, and come next.
#include <functional>
#include <map>

#include "reprise/core/autograd.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/detail/row_gradient.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/view.h"
#include "tensor/context.h"

namespace reprise {

using detail::fail;
using detail::Node;
using detail::TensorAccess;

namespace {

/// The gradients that have reached a node so far, one for each of its results.
struct Arrivals {
  std::shared_ptr<Node> node;
  std::vector<Tensor> gradients;
  std::shared_ptr<const detail::TableRows> rows = nullptr;  ///< If that is all that a leaf has.
};

/// Youngest first: by a node's turn, every op that used its results has had its own.
using Frontier = std::map<detail::Tick, Arrivals, std::greater<>>;

void send(Frontier& frontier, const std::shared_ptr<Node>& node, int output, Tensor gradient,
          std::shared_ptr<const detail::TableRows> rows = nullptr) {
  Arrivals& arrivals = frontier[node->tick];
  if (arrivals.node == nullptr) arrivals = {node, std::vector<Tensor>(node->outputs)};
  Tensor& total = arrivals.gradients[output];
  if (total.defined()) {
    if (arrivals.rows) total = std::exchange(arrivals.rows, nullptr)->expanded(total);
    total = add_gradients(total, rows ? rows->expanded(gradient) : gradient, node->form.get());
  } else {
    total = std::move(gradient);
    arrivals.rows = std::move(rows);
  }
  if (!detail::context.creates_graph) detail::derive({&total, 1}, {});
}

void require_passable(const Node& node) {
  if (node.kind == Node::Kind::final_gradient) {
    fail(
        "backward: {} has no second derivative, and the loss uses its gradient. Write it with "
        "plain ops, or detach that gradient.",
        node.op);
  }
  if (node.kind == Node::Kind::op_without_gradient) {
    fail("backward: {} has no gradient. Give it a detached input, or run it under NoGrad.",
         node.op);
  }
  if (node.is_overwritten) {
    fail(
        "backward: the result of {} was overwritten by assign, which has no gradient. Build the "
        "new tensor with where, cat or stack.",
        node.op);
  }
  if (!node.gradient) {
    fail(
        "backward: an earlier call has already passed through {} and freed what it saved. Give "
        "that call {{.retain_graph = true}}, or add the losses and call backward once.",
        node.op);
  }
}

/// A gradient that throws if it is differentiated.
Tensor as_final(const char* op, const Tensor& gradient) {
  Tensor marked = TensorAccess::bare(gradient);
  const auto node = std::make_shared<Node>(Node::Kind::final_gradient);
  node->op = op;
  TensorAccess::set_node(marked, node);
  return marked;
}

void send_to_delegates(Arrivals& arrivals, std::span<const Tensor> delegates, Frontier& frontier) {
  for (std::size_t i = 0; i < delegates.size(); ++i) {
    if (!arrivals.gradients[i].defined() || !delegates[i].requires_grad()) continue;
    send(frontier, TensorAccess::node(delegates[i]), TensorAccess::output(delegates[i]),
         std::move(arrivals.gradients[i]));
  }
}

void pass_through(Arrivals arrivals, Frontier& frontier) {
  Node& node = *arrivals.node;
  require_passable(node);
  const detail::ScopedValue<const Node*> scope(detail::context.backward_node, &node);
  const PrecisionScope as_forward(node.precision);
  const bool is_final = detail::context.creates_graph && !node.has_second_order;
  InputGradients dx = TensorAccess::input_gradients(arrivals.node);
  {
    const NoGrad unless_recorded(!detail::context.creates_graph || is_final);
    node.gradient(arrivals.gradients, dx);
  }
  const std::vector<Tensor>& delegates = TensorAccess::delegates(dx);
  send_to_delegates(arrivals, delegates, frontier);
  // Let go as early as possible: this is where a step's memory peaks.
  arrivals.gradients.clear();
  if (!detail::context.retains_graph) node.gradient = nullptr;

  for (std::size_t i = 0; i < node.inputs.size() && delegates.empty(); ++i) {
    const Node::Edge& edge = node.inputs[i];
    if (edge.node == nullptr) continue;
    Tensor& gradient = dx[i];
    if (!gradient.defined()) fail("{}: its gradient function did not set dx[{}].", node.op, i);
    if (const auto& rows = TensorAccess::rows(dx); !rows.empty() && rows[i] != nullptr) {
      send(frontier, edge.node, edge.output, std::move(gradient), rows[i]);
      continue;
    }
    if (is_final) gradient = as_final(node.op, gradient);
    if (detail::is_bf16(gradient)) gradient = gradient.to(DType::float32);
    // A packed parameter may be given its whole gradient.
    const Shape& shape = edge.node->form && gradient.shape() == edge.node->form->shape()
                             ? gradient.shape()
                             : edge.shape;
    if (gradient.dtype() != DType::float32 || !detail::broadcasts_to(shape, gradient.shape())) {
      fail("{}: its gradient function set dx[{}] to {} {}, but that input is float32 {}.", node.op,
           i, gradient.dtype(), gradient.shape(), edge.shape);
    }
    if (gradient.shape() != shape) gradient = detail::sum_to(gradient, shape);
    send(frontier, edge.node, edge.output, std::move(gradient));
  }
}

Tensor initial_gradient(const Tensor& loss, const Tensor& given) {
  if (given.defined()) {
    detail::require_floating("backward", given, "the gradient");
    detail::require_shape("backward", given, loss.shape(), "the gradient");
    return detail::without_bf16(given);
  }
  if (loss.numel() != 1) {
    fail(
        "backward: the loss has shape {}, not one element. Reduce it with sum or mean, or pass "
        "{{.gradient = ...}}.",
        loss.shape());
  }
  return ones(loss.shape(), {.device = loss.device()});
}

/// A leaf's gradient under `create_graph`. It depends on the leaf even where it is constant, so
/// that a second derivative is zero and not missing.
Tensor differentiable(const std::shared_ptr<Node>& leaf, const Tensor& gradient) {
  if (leaf->form != nullptr) return as_final("a pruned parameter", gradient);
  Tensor input = gradient.detach();
  TensorAccess::set_node(input, leaf);
  return with_differentiable_gradient(
      "backward", gradient, {gradient, input}, [](const Tensor& dy, InputGradients& dx) {
        dx[0] = dy;
        dx[1] = expand(zeros({}, {.device = dy.device()}), dy.shape());
      });
}

}  // namespace

Gradients backward(const Tensor& loss, const BackwardOptions& options) {
  detail::require_defined("backward", loss, "the loss");
  if (TensorAccess::from_gradient(loss)) {
    fail(
        "backward: the loss was computed from a gradient that cannot be differentiated, so a "
        "penalty on it would have no effect. Give the backward that made it {{.create_graph = "
        "true}}. If the gradient is meant as a constant, as in an adversarial input, write "
        "gradients[x].detach().");
  }
  if (!loss.requires_grad()) {
    fail(
        "backward: the loss depends on no parameter or tracked tensor. It may have been computed "
        "under NoGrad, from frozen parameters, or returned by a compiled step that has "
        "already called backward.");
  }
  const NoGrad unless_recorded(!options.create_graph);
  const detail::ScopedValue creating(detail::context.creates_graph, options.create_graph);
  const detail::ScopedValue retaining(detail::context.retains_graph,
                                      options.retain_graph || options.create_graph);
  const detail::ScopedValue dense(detail::context.wants_dense_gradients, options.dense_gradients);
  Frontier frontier;
  send(frontier, TensorAccess::node(loss), TensorAccess::output(loss),
       initial_gradient(loss, options.gradient));
  Gradients gradients;
  while (!frontier.empty()) {
    Arrivals arrivals = std::move(frontier.begin()->second);
    frontier.erase(frontier.begin());
    if (arrivals.node->is_leaf()) {
      Tensor& gradient = arrivals.gradients[0];
      if (options.create_graph) gradient = differentiable(arrivals.node, gradient);
      TensorAccess::entries(gradients).push_back(
          {arrivals.node, std::move(gradient), arrivals.node->form, arrivals.rows});
    } else {
      pass_through(std::move(arrivals), frontier);
    }
  }
  return gradients;
}

}  // namespace reprise
