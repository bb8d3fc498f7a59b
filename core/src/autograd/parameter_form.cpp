// What the tensor core does with any ParameterForm.
#include "reprise/core/detail/parameter_form.h"

#include <mutex>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/kernels/detail/fork.h"
#include "tensor/context.h"

namespace reprise::detail {
namespace {

/// One mutex serves all parameters, since a fork takes every ForkSafeMutex.
ForkSafeMutex& use_mutex() {
  static auto& mutex = *new ForkSafeMutex;
  return mutex;
}

}  // namespace

constinit ParameterForm::Factory ParameterForm::from_description = nullptr;

ParameterUse::Seen ParameterUse::seen() const {
  const std::scoped_lock lock(use_mutex());
  return seen_;
}

void ParameterUse::note(const ConvGeometry& geometry) {
  const std::scoped_lock lock(use_mutex());
  if (is_grad_enabled() || !seen_.geometry) seen_.geometry = geometry;
}

void ParameterUse::note_as_tensor() {
  const std::scoped_lock lock(use_mutex());
  seen_.as_tensor = true;
}

Tensor expanded_value(const Cell& cell) {
  if (!is_packed(cell)) return cell.value;
  Tensor copy = form_of(cell)->expanded(cell.value);
  TensorAccess::storage(copy)->seal();
  return copy;
}

void store_in_form(const char* op, const Cell& cell, const Tensor& values) {
  const ParameterForm& form = *form_of(cell);
  copy_into(op, cell.value, is_packed(cell) ? form.packed(values) : form.expanded(values));
}

Tensor add_gradients(const Tensor& a, const Tensor& b, const ParameterForm* form) {
  if (form == nullptr || a.shape() == b.shape()) return a + b;
  return form->packed(a) + form->packed(b);
}

bool wants_dense_gradients() { return context.wants_dense_gradients; }

CellContents contents_for(const Tensor& values, std::shared_ptr<const ParameterForm> form,
                          bool packs) {
  Tensor source = values;
  if (form != nullptr) {
    if (packs) source = form->packed(values);
    if (!packs || source.numel() == 0) source = form->expanded(values);
  }
  // Memory of its own, so that a tensor taken from the parameter earlier cannot write to it.
  const Strides strides = dense_strides(source.shape() == values.shape() ? values : source);
  Tensor value = allocate("prune", source.shape(), strides, DType::float32, source.device());
  copy_into("prune", value, source);
  if (form != nullptr) TensorAccess::storage(value)->seal();
  return {std::move(value), std::move(form)};
}

void replace_contents(Cell& cell, CellContents contents) {
  cell.value = std::move(contents.value);
  cell.leaf->form = std::move(contents.form);
  ++cell.revision;
}

}  // namespace reprise::detail
