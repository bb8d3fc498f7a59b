// Parameter and Buffer: making their cells, and reading a cell as an op's operand.
#include "reprise/core/parameter.h"

#include "compile/recorder.h"
#include "profile/modules.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/walk.h"
#include "tensor/context.h"

namespace reprise {
namespace detail {
namespace {

std::shared_ptr<Cell> make_cell(const char* op, const Tensor& initial) {
  require_defined(op, initial, "the initial value");
  auto cell = std::make_shared<Cell>();
  cell->value =
      allocate(op, initial.shape(), dense_strides(initial), initial.dtype(), initial.device());
  copy_into(op, cell->value, initial);
  return cell;
}

Cell& cell_of(const CellHandle& handle) {
  const std::shared_ptr<Cell>& cell = TensorAccess::cell(handle);
  if (cell == nullptr) {
    fail("Parameter: this one is empty: it was left out, or has been moved from. Check defined().");
  }
  if (context.recorder != nullptr) context.recorder->depend_on(cell);
  if (context.is_observed()) note_use(cell);
  return *cell;
}

Tensor with_leaf(Tensor value, const Cell& cell) {
  if (!cell.frozen) TensorAccess::set_node(value, cell.leaf);
  return value;
}

Tensor state_of(const Cell& cell) {
  Tensor value = expanded_value(cell);
  TensorAccess::set_state(value, true);
  return value;
}

template <class Handle>
void walk_as(const Located& handle, FieldVisitor& visitor) {
  visitor.walk(static_cast<const Handle&>(handle));
}

}  // namespace

Shape CellHandle::shape() const { return shape_of(cell_of(*this)); }
Device CellHandle::device() const { return cell_of(*this).value.device(); }
Tensor CellHandle::value() const { return state_of(cell_of(*this)); }

CellHandle::operator Tensor() const {
  if (!defined()) return {};
  const Cell& cell = cell_of(*this);
  if (cell.use != nullptr) cell.use->note_as_tensor();
  return with_leaf(state_of(cell), cell);
}

Weight::Weight(const Parameter& weight) {
  if (!weight.defined()) return;
  const Cell& cell = cell_of(weight);
  values = with_leaf(cell.value, cell);
  shape = shape_of(cell);
  if (is_packed(cell)) packing = form_of(cell);
  use = cell.use.get();
}

}  // namespace detail

Parameter::Parameter() : CellHandle(&detail::walk_as<Parameter>, nullptr) {}

Parameter::Parameter(const Tensor& initial)
    : CellHandle(&detail::walk_as<Parameter>, detail::make_cell("Parameter", initial)) {
  detail::require_floating("Parameter", initial, "the initial value");
  detail::cell_of(*this).leaf = std::make_shared<detail::Node>(detail::Node::Kind::parameter);
  detail::cell_of(*this).use = std::make_shared<detail::ParameterUse>();
}

bool Parameter::frozen() const { return detail::cell_of(*this).frozen; }
void Parameter::set_frozen(bool frozen) { detail::cell_of(*this).frozen = frozen; }

Buffer::Buffer() : CellHandle(&detail::walk_as<Buffer>, nullptr) {}

Buffer::Buffer(const Tensor& initial)
    : CellHandle(&detail::walk_as<Buffer>, detail::make_cell("Buffer", initial)) {}

}  // namespace reprise
