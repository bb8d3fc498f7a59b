#include "reprise/nn/state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pruned_state.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/tensor_files.h"
#include "reprise/kernels/detail/fail.h"
#include "snapshots.h"

namespace reprise::nn {
namespace {

using detail::Cell;

/// Where one of a model's tensors lies.
struct Place {
  Tensor* tensor;
  Cell* parameter;  ///< Null for anything else.

  std::shared_ptr<const detail::Pruning> pruning() const {
    return parameter != nullptr ? pruning_of(*parameter) : nullptr;
  }
  Shape shape() const { return pruning() ? pruning()->shape() : tensor->shape(); }
  Tensor whole() const { return parameter != nullptr ? whole_value(*parameter) : tensor->detach(); }
};

class Inventory final : public FieldVisitor {
 public:
  Inventory(const char* op, ConstModelRef model) : op_(op) { model.accept(*this); }

  std::map<std::string, Place> places;

 private:
  void on_parameter(Parameter& parameter) override {
    Cell& cell = *detail::TensorAccess::cell(parameter);
    add({&cell.value, &cell});
  }
  void on_buffer(Buffer& buffer) override { on_tensor(detail::TensorAccess::cell(buffer)->value); }
  void on_tensor(Tensor& x) override { add({&x, nullptr}); }

  void add(Place place) {
    if (!place.tensor->defined() || places.emplace(path(), place).second) return;
    detail::fail("{}: two fields of the model are named \"{}\". Rename one.", op_, path());
  }

  const char* op_;
};

bool repeats_elements(const Tensor& x) {
  return std::find(x.strides().begin(), x.strides().end(), 0) != x.strides().end();
}

/// Checks and converts everything first, so that a failure leaves the model as it was.
class Loading {
 public:
  /// With `restores_masks`, a parameter that the state holds whole loses any mask that it has.
  Loading(const std::string& origin, ModelRef model, TensorMap state, const LoadOptions& options,
          bool restores_masks)
      : applies_masks_(options.apply_masks), restores_masks_(restores_masks) {
    detail::refuse_in_compiled_step("load");
    const Inventory inventory("load", model);
    state = renamed(std::move(state), options.rename);
    const auto pruned = detail::extract_pruned(origin, state);
    for (const auto& [name, place] : inventory.places) {
      if (pruned.contains(name)) {
        plan(name, place, pruned.at(name));
      } else if (state.contains(name) && state.at(name).defined()) {
        plan(name, place, state.at(name));
      } else if (options.strict) {
        add_problem(fmt::format("{} {} is missing", name, place.shape()));
      }
    }
    const auto check_known = [&](const std::string& name, const Shape& shape) {
      if (!options.strict || inventory.places.contains(name)) return;
      add_problem(fmt::format("{} {} is not in the model", name, shape));
    };
    for (const auto& [name, source] : state) check_known(name, source.shape());
    for (const auto& [name, source] : pruned) check_known(name, source.pruning->shape());

    const bool loads_nothing = problems_.empty() && writes_.empty() && replacements_.empty();
    const bool has_names = !state.empty() || !pruned.empty();
    if (loads_nothing && has_names && !inventory.places.empty()) {
      add_problem(fmt::format(
          "no name is in both, so nothing would be loaded: it has names like {}, and the model "
          "like {}. Change their start with {{.rename = ...}}",
          state.empty() ? pruned.begin()->first : state.begin()->first,
          inventory.places.begin()->first));
    }
  }

  const std::vector<std::string>& problems() const { return problems_; }

  void commit() {
    // In place, so that optimizers and plans stay valid.
    for (auto& [place, values] : writes_) {
      if (place.pruning()) {
        detail::copy_into("load", *place.tensor, values);
        continue;
      }
      if (repeats_elements(*place.tensor)) *place.tensor = clone(*place.tensor);
      assign(*place.tensor, values);
    }
    for (auto& [cell, contents] : replacements_) replace_contents(*cell, std::move(contents));
  }

 private:
  TensorMap renamed(TensorMap state, const std::vector<Rename>& rules) {
    TensorMap result;
    for (auto& entry : state) {
      const auto rule = std::ranges::find_if(
          rules, [&](const Rename& r) { return entry.first.starts_with(r.from); });
      std::string name = entry.first;
      if (rule != rules.end()) name.replace(0, rule->from.size(), rule->to);
      if (!result.emplace(name, std::move(entry.second)).second) {
        add_problem(fmt::format("{} is there twice after the renaming", name));
      }
    }
    return result;
  }

  void plan(const std::string& name, const Place& place, const Tensor& source) {
    const Tensor& target = *place.tensor;
    const bool loses_fractions =
        source.dtype() == DType::float32 && target.dtype() != DType::float32;
    if (source.shape() != place.shape() || loses_fractions) {
      return add_problem(fmt::format("{} is {} {}, but the model's is {} {}", name, source.dtype(),
                                     source.shape(), target.dtype(), place.shape()));
    }
    Tensor values = source.detach().to(target.device()).to(target.dtype());
    if (place.pruning() && restores_masks_) return replace(place, values, nullptr, false);
    if (const auto pruning = place.pruning()) {
      const Tensor masked = pruning->masked(values);
      const auto lost =
          sum(where(pruning->mask(target.device()), 0, values) != 0).item<std::int64_t>();
      if (lost > 0 && !applies_masks_) {
        return add_problem(fmt::format(
            "{} has {} weights that are not zero where the model's is pruned: call nn::unprune "
            "first, or drop them with {{.apply_masks = true}}",
            name, lost));
      }
      values = is_packed(*place.parameter) ? pruning->packed(values) : masked;
    }
    if (!place.pruning() && detail::TensorAccess::storage(target)->is_sealed()) {
      return add_problem(fmt::format("{} is read-only in the model", name));
    }
    writes_.emplace_back(place, std::move(values));
  }

  void plan(const std::string& name, const Place& place, const detail::StoredPruned& source) {
    if (place.parameter == nullptr || source.pruning->shape() != place.shape()) {
      return add_problem(fmt::format(
          "{} is a pruned parameter {}, but the model's is {} {}", name, source.pruning->shape(),
          place.parameter != nullptr ? "a parameter" : "a tensor", place.shape()));
    }
    replace(place, source.values.to(place.tensor->device()), source.pruning, source.runs_sparse);
  }

  void replace(const Place& place, Tensor values,
               const std::shared_ptr<const detail::Pruning>& pruning, bool packs) {
    // The layout in memory that the layer chose decides the order of its sums.
    if (!packs && !is_packed(*place.parameter)) {
      values = detail::with_strides("load", pruning ? pruning->masked(values) : values,
                                    place.tensor->strides());
    }
    replacements_.emplace_back(place.parameter, contents_for(values, pruning, packs));
  }

  void add_problem(std::string problem) { problems_.push_back(std::move(problem)); }

  bool applies_masks_, restores_masks_;
  std::vector<std::string> problems_;
  std::vector<std::pair<Place, Tensor>> writes_;
  std::vector<std::pair<Cell*, detail::CellContents>> replacements_;
};

void load_from(const std::string& origin, ModelRef model, TensorMap state,
               const LoadOptions& options) {
  Loading loading(origin, model, std::move(state), options, false);
  if (!loading.problems().empty()) {
    detail::fail("{} does not match the model, which was left as it was:\n  {}", origin,
                 fmt::join(loading.problems(), "\n  "));
  }
  loading.commit();
}

TensorMap stored_form(ConstModelRef model, const SaveOptions& options) {
  const Inventory inventory("save", model);
  TensorMap state;
  for (const auto& [name, place] : inventory.places) {
    if (place.pruning() && !options.dense) {
      store_pruned(name, *place.tensor, *place.pruning(), state);
    } else {
      state[name] = place.whole();
    }
  }
  return state;
}

}  // namespace

TensorMap state_dict(ConstModelRef model) {
  const Inventory inventory("state_dict", model);
  TensorMap state;
  for (const auto& [name, place] : inventory.places) state[name] = clone(place.whole());
  return state;
}

void load_state_dict(ModelRef model, const TensorMap& state, const LoadOptions& options) {
  load_from("load_state_dict: the state", model, state, options);
}

void save(ConstModelRef model, const std::filesystem::path& path, const SaveOptions& options) {
  save_tensors(stored_form(model, options), path);
}

void load(ModelRef model, const std::filesystem::path& path, const LoadOptions& options) {
  TensorMap state = load_tensors(path);
  if (options.rename.empty() && state.contains(detail::kCheckpointHeader)) {
    detail::fail(
        "{}: this is a checkpoint, and not weights alone. Resume from it with nn::Checkpoint, or "
        "load its part NAME with {{.strict = false, .rename = {{{{\"NAME/\", \"\"}}}}}}.",
        path.string());
  }
  load_from(path.string(), model, std::move(state), options);
}

}  // namespace reprise::nn

namespace reprise::detail {

TensorMap snapshot(ConstModelRef model) { return nn::stored_form(model, {}); }

Restore prepare_restore(ModelRef model, TensorMap saved) {
  const auto loading =
      std::make_shared<nn::Loading>("the model", model, std::move(saved), nn::LoadOptions{}, true);
  if (!loading->problems().empty()) fail("{}", fmt::join(loading->problems(), "\n"));
  return [loading] { loading->commit(); };
}

}  // namespace reprise::detail
