// The autograd graph, which ops build as they run.
#include "reprise/core/autograd.h"

#include <algorithm>
#include <functional>

#include "profile/modules.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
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

InputGradients::InputGradients(const std::shared_ptr<Node>& node)
    : node_(node), gradients_(node->inputs.size()) {}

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

}  // namespace reprise
