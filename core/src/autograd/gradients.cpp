// Gradients: the map from autograd's leaves to their gradients, with accumulation and scaling.
#include <algorithm>

#include "reprise/core/autograd.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/detail/row_gradient.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise {

using detail::fail;
using detail::Node;
using detail::TensorAccess;

namespace {

/// Marks a gradient that leaves for the user's code, so that `backward` can tell it in a loss.
Tensor handed_out(const Tensor& gradient) {
  if (gradient.requires_grad()) return gradient;
  Tensor marked = TensorAccess::bare(gradient);
  TensorAccess::set_from_gradient(marked, true);
  return marked;
}

}  // namespace

std::size_t Gradients::position_of(const Node* leaf) const {
  const auto is_younger = [&](const Entry& entry) { return entry.leaf->tick > leaf->tick; };
  return std::partition_point(entries_.begin(), entries_.end(), is_younger) - entries_.begin();
}

Tensor Gradients::Entry::with_all_rows() const {
  return rows ? rows->expanded(gradient) : gradient;
}

Tensor Gradients::Entry::masked() const {
  if (form == nullptr) return with_all_rows();
  Tensor expanded = form->expanded(gradient.detach());
  // Under `create_graph` that node only throws, naming the cause.
  TensorAccess::set_node(expanded, TensorAccess::node(gradient));
  return expanded;
}

Gradients::Entry& Gradients::slot_of(const std::shared_ptr<Node>& leaf) {
  auto entry = entries_.begin() + static_cast<std::ptrdiff_t>(position_of(leaf.get()));
  if (entry == entries_.end() || entry->leaf != leaf) entry = entries_.insert(entry, {leaf, {}});
  return *entry;
}

bool Gradients::contains(const Tensor& leaf) const {
  const Node* node = TensorAccess::node(leaf).get();
  if (node == nullptr) return false;
  const std::size_t position = position_of(node);
  return position < entries_.size() && entries_[position].leaf.get() == node;
}

const Gradients::Entry& Gradients::entry_of(const Tensor& leaf) const {
  const Node* node = TensorAccess::node(leaf).get();
  if (contains(leaf)) return entries_[position_of(node)];
  fail("Gradients: there is none for this tensor of shape {}: {}.", leaf.shape(),
       node == nullptr   ? "it is frozen or not tracked; use track() before computing the loss"
       : node->is_leaf() ? "the loss does not depend on it"
                         : "it is an op's result, and only parameters and track() get gradients");
}

Tensor Gradients::operator[](const Tensor& leaf) const {
  return handed_out(entry_of(leaf).masked());
}

Tensor Gradients::unmasked(const Tensor& leaf) const {
  const Entry& entry = entry_of(leaf);
  if (entry.form == nullptr || !entry.form->is_packed(entry.gradient)) {
    return handed_out(entry.with_all_rows());
  }
  fail(
      "Gradients::unmasked: the sparse parameter of shape {} has gradients for its kept weights "
      "alone. Call backward(loss, {{.dense_gradients = true}}).",
      leaf.shape());
}

std::vector<Tensor> Gradients::values() const {
  std::vector<Tensor> gradients;
  gradients.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const bool is_packed = entry.form && entry.form->is_packed(entry.gradient);
    gradients.push_back(handed_out(is_packed ? entry.gradient : entry.masked()));
  }
  return gradients;
}

void Gradients::set(const Tensor& leaf, const Tensor& gradient) {
  const std::shared_ptr<Node>& node = TensorAccess::node(leaf);
  if (node == nullptr || !node->is_leaf()) {
    fail(
        "Gradients::set: the tensor of shape {} is neither tracked nor a parameter that is being "
        "learned.",
        leaf.shape());
  }
  detail::require_float("Gradients::set", gradient, "the gradient");
  detail::require_shape("Gradients::set", gradient, leaf.shape(), "the gradient");
  slot_of(node) = {node, gradient.detach(), node->form};
}

Gradients& Gradients::operator+=(const Gradients& other) {
  for (const Entry& entry : other.entries_) {
    Entry& total = slot_of(entry.leaf);
    // The sum can be differentiated only if both terms can.
    const NoGrad first_order(!total.gradient.requires_grad() || !entry.gradient.requires_grad() ||
                             entry.form != nullptr);
    if (!total.gradient.defined()) {
      total = entry;
    } else if (total.form == entry.form) {
      total = {entry.leaf,
               add_gradients(total.with_all_rows(), entry.with_all_rows(), entry.form.get()),
               entry.form};
    } else {
      total = {entry.leaf, total.masked() + entry.masked(), entry.leaf->form};
    }
  }
  return *this;
}

Gradients& Gradients::operator*=(const Operand& factor) {
  if (factor.is_tensor()) detail::require_shape("Gradients", factor.tensor(), {}, "the factor");
  for (Entry& entry : entries_) {
    const NoGrad first_order(!entry.gradient.requires_grad());
    entry.gradient = entry.gradient * factor;
  }
  return *this;
}

}  // namespace reprise
