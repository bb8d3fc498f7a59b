// Walks a model's fields to list, move, convert and freeze its parameters. Clones and ties them.
#include "reprise/nn/parameters.h"

#include <unordered_map>
#include <unordered_set>

#include "reprise/core/detail/parameter_form.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::nn {
namespace {

using detail::TensorAccess;

template <class Function>
void for_each_parameter(const char* op, ConstModelRef model, Function function) {
  detail::check_fields(op, model);
  struct Visitor final : FieldVisitor {
    explicit Visitor(Function& given) : call(given) {}
    void on_parameter(Parameter& parameter) override { call(path(), parameter); }
    Function& call;
  } visitor(function);
  model.accept(visitor);
}

void set_frozen(ModelRef model, bool frozen) {
  for_each_parameter(frozen ? "freeze" : "unfreeze", model,
                     [&](const std::string&, Parameter& p) { p.set_frozen(frozen); });
}

}  // namespace

ParameterList::ParameterList(const ParameterList& other) { add(other); }

ParameterList& ParameterList::operator=(const ParameterList& other) {
  *this = ParameterList(other);
  return *this;
}

void ParameterList::add(ConstModelRef model) {
  std::unordered_set<const detail::Cell*> known;
  for (const NamedParameter& item : items_) known.insert(TensorAccess::cell(item.parameter).get());
  for_each_parameter("parameters", model, [&](std::string name, const Parameter& parameter) {
    if (!known.insert(TensorAccess::cell(parameter).get()).second) return;
    items_.push_back({.name = std::move(name)});
    TensorAccess::cell(items_.back().parameter) = TensorAccess::cell(parameter);
  });
}

void ParameterList::visit_fields(FieldVisitor& visit) {
  for (NamedParameter& item : items_) visit(item.name, item.parameter);
}

ParameterList parameters(ConstModelRef model) {
  ParameterList list;
  list.add(model);
  return list;
}

std::int64_t parameter_count(ConstModelRef model) {
  std::int64_t count = 0;
  for (const NamedParameter& item : parameters(model)) count += item.parameter.shape().product();
  return count;
}

void move_to(ModelRef model, Device device) {
  detail::check_fields("move_to", model);
  detail::move_fields(model, device);
}

void convert_to(ModelRef model, DType dtype) {
  detail::refuse_in_compiled_step("convert_to");
  if (!is_floating(dtype)) {
    detail::fail("convert_to: a model cannot be {}. Give DType::bfloat16 or DType::float32.",
                 dtype);
  }
  // All copies come first, since any of them may run out of memory.
  std::vector<std::pair<detail::Cell*, Tensor>> copies;
  for_each_parameter("convert_to", model, [&](const std::string&, Parameter& parameter) {
    detail::Cell& cell = *TensorAccess::cell(parameter);
    const bool stays =
        dtype == DType::bfloat16 && (cell.value.rank() < 2 || form_of(cell) != nullptr);
    if (!stays && cell.value.dtype() != dtype) copies.emplace_back(&cell, cell.value.to(dtype));
  });
  for (auto& [cell, copy] : copies) replace_contents(*cell, {std::move(copy), nullptr});
}

void freeze(ModelRef model) { set_frozen(model, true); }
void unfreeze(ModelRef model) { set_frozen(model, false); }

Parameter clone(const Parameter& parameter) {
  if (!parameter.defined()) return {};
  Parameter copy(parameter.value());
  const detail::Cell& cell = *TensorAccess::cell(parameter);
  if (const auto& form = cell.leaf->form) {
    replace_contents(*TensorAccess::cell(copy), contents_for(cell.value, form, is_packed(cell)));
  }
  copy.set_frozen(parameter.frozen());
  return copy;
}

void tie(Parameter& follower, const Parameter& leader) {
  detail::refuse_in_compiled_step("tie");
  if (!leader.defined()) detail::fail("tie: the leader is empty, so there is nothing to share.");
  if (follower.defined() && follower.shape() != leader.shape()) {
    detail::fail("tie: the shapes {} and {} differ.", follower.shape(), leader.shape());
  }
  if (follower.defined()) ++TensorAccess::cell(follower)->revision;
  TensorAccess::cell(follower) = TensorAccess::cell(leader);
}

}  // namespace reprise::nn
