// Reverse-mode autograd. Ops build a graph as they run, and `backward` visits it in reverse order
// of creation, which is a reverse topological order.
#include "reprise/core/autograd.h"

#include <algorithm>
#include <functional>
#include <map>

#include "profile/modules.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/detail/row_gradient.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "tensor/context.h"

namespace reprise {

using detail::fail;
using detail::Node;
using detail::TensorAccess;

// A node owns its inputs, so destroying a long chain would recurse once for each op. Instead the
// outermost destructor works through a list to which the inner ones add.
Node::~Node() {
  using Remains = std::pair<std::vector<Edge>, detail::GradientFunction>;
  thread_local std::vector<Remains>* pending = nullptr;
  if (inputs.empty()) return;
  Remains own(std::move(inputs), std::move(gradient));
  if (pending != nullptr) {
    pending->push_back(std::move(own));
    return;
  }
  std::vector<Remains> list;
  const detail::ScopedValue scope(pending, &list);
  for (own = {}; !list.empty(); own = {}) {
    own = std::move(list.back());
    list.pop_back();
  }
}

bool detail::needs_gradient(std::span<const Tensor> inputs) {
  return context.grad_enabled &&
         std::any_of(inputs.begin(), inputs.end(), std::mem_fn(&Tensor::requires_grad));
}

namespace {

bool is_view_of(std::span<const Tensor> results, std::span<const Tensor> inputs) {
  return !results.empty() && !inputs.empty() && inputs[0].defined() &&
         TensorAccess::storage(results[0]) == TensorAccess::storage(inputs[0]);
}

}  // namespace

// Dependence on a gradient is a flag and not a node, so that a running sum of gradients builds no
// graph and keeps nothing alive.
void detail::derive(std::span<Tensor> results, std::span<const Tensor> inputs) {
  const bool from_gradient =
      context.grad_enabled && std::ranges::any_of(inputs, &TensorAccess::from_gradient);
  const bool is_view = is_view_of(results, inputs);
  const std::shared_ptr<const void> token = is_view ? std::make_shared<char>() : nullptr;
  for (Tensor& result : results) {
    TensorAccess::set_node(result, nullptr);
    TensorAccess::set_from_gradient(result, from_gradient && is_floating(result.dtype()));
    TensorAccess::set_state(result, is_view && TensorAccess::is_state(inputs[0]));
    TensorAccess::set_view_token(result, token);
  }
}

void detail::attach(const char* op, std::span<Tensor> results, std::span<const Tensor> inputs,
                    GradientFunction gradient) {
  const auto node =
      std::make_shared<Node>(gradient ? Node::Kind::op : Node::Kind::op_without_gradient);
  node->op = op;
  node->precision = precision();
  if (context.is_observed()) node->module = module_of(inputs);
  node->outputs = static_cast<int>(results.size());
  node->is_view = is_view_of(results, inputs);
  node->gradient = std::move(gradient);
  node->inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    node->inputs.push_back({TensorAccess::node(input), TensorAccess::output(input), input.shape()});
  }
  for (int i = 0; i < node->outputs; ++i) {
    const bool is_differentiable = results[i].defined() && is_floating(results[i].dtype());
    if (is_differentiable) TensorAccess::set_node(results[i], node, i);
  }
}

Tensor detail::to_use_up(const Tensor& saved) {
  return context.retains_graph ? clone(saved) : saved;
}

Tensor without_gradient(const char* op, const Tensor& result,
                        std::initializer_list<Tensor> inputs) {
  Tensor attached = result;
  detail::derive({&attached, 1}, inputs);
  if (detail::needs_gradient(inputs)) detail::attach(op, {&attached, 1}, inputs, nullptr);
  return attached;
}

Tensor track(const Tensor& x) {
  detail::require_floating("track", x, "the tensor");
  Tensor leaf = x.detach();
  TensorAccess::set_node(leaf, std::make_shared<Node>(Node::Kind::tracked));
  return leaf;
}

InputGradients::InputGradients(const Node& node) : node_(&node), gradients_(node.inputs.size()) {}

bool InputGradients::wanted(std::size_t input) const {
  return input < gradients_.size() && node_->inputs[input].node != nullptr;
}

Tensor& InputGradients::operator[](std::size_t input) {
  if (input >= gradients_.size()) {
    fail("{}: its gradient function sets dx[{}], but with_gradient was given {} inputs.", node_->op,
         input, gradients_.size());
  }
  return gradients_[input];
}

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
  detail::derive({&total, 1}, {});
}

void pass_through(Arrivals arrivals, Frontier& frontier) {
  Node& node = *arrivals.node;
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
  const detail::ScopedValue<const Node*> scope(detail::context.backward_node, &node);
  const PrecisionScope as_forward(node.precision);
  InputGradients dx = TensorAccess::input_gradients(node);
  node.gradient(arrivals.gradients, dx);
  // Let go as early as possible: this is where a step's memory peaks.
  arrivals.gradients.clear();
  if (!detail::context.retains_graph) node.gradient = nullptr;

  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Node::Edge& edge = node.inputs[i];
    if (edge.node == nullptr) continue;
    Tensor& gradient = dx[i];
    if (!gradient.defined()) fail("{}: its gradient function did not set dx[{}].", node.op, i);
    if (const auto& rows = TensorAccess::rows(dx); !rows.empty() && rows[i] != nullptr) {
      send(frontier, edge.node, edge.output, std::move(gradient), rows[i]);
      continue;
    }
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

}  // namespace

Gradients backward(const Tensor& loss, const BackwardOptions& options) {
  detail::require_defined("backward", loss, "the loss");
  if (TensorAccess::from_gradient(loss)) {
    fail(
        "backward: the loss was computed from a gradient, and there are no gradients of gradients, "
        "so a penalty on one would have no effect. If the gradient is meant as a constant, as in "
        "an adversarial input, write gradients[x].detach().");
  }
  if (!loss.requires_grad()) {
    fail(
        "backward: the loss depends on no parameter or tracked tensor. It may have been computed "
        "under NoGrad, from frozen parameters, or returned by a compiled step that has "
        "already called backward.");
  }
  const NoGrad first_order_only;
  const detail::ScopedValue retaining(detail::context.retains_graph, options.retain_graph);
  const detail::ScopedValue dense(detail::context.wants_dense_gradients, options.dense_gradients);
  Frontier frontier;
  send(frontier, TensorAccess::node(loss), TensorAccess::output(loss),
       initial_gradient(loss, options.gradient));
  Gradients gradients;
  while (!frontier.empty()) {
    Arrivals arrivals = std::move(frontier.begin()->second);
    frontier.erase(frontier.begin());
    if (arrivals.node->is_leaf()) {
      TensorAccess::entries(gradients).push_back(
          {arrivals.node, std::move(arrivals.gradients[0]), arrivals.node->form, arrivals.rows});
    } else {
      pass_through(std::move(arrivals), frontier);
    }
  }
  return gradients;
}

}  // namespace reprise
