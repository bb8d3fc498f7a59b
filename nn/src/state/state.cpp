// Saves and loads state dicts. A load is all or nothing, even with tied, aliased or pruned weights.
#include "reprise/nn/state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "prune/pruned_state.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/tensor_files.h"
#include "reprise/kernels/detail/fail.h"
#include "state/renaming.h"
#include "state/shared_memory.h"
#include "state/snapshots.h"

namespace reprise::nn {
namespace {

using detail::AddressRange;
using detail::Cell;
using Shapes = std::map<std::string, Shape>;

/// Where one of a model's tensors lies.
struct Place {
  Tensor* tensor;
  Cell* parameter;        ///< Null for anything else.
  bool is_plain = false;  ///< Neither a parameter nor a buffer.

  std::shared_ptr<const detail::Pruning> pruning() const {
    return parameter != nullptr ? pruning_of(*parameter) : nullptr;
  }
  Shape shape() const { return pruning() ? pruning()->shape() : tensor->shape(); }
  Tensor whole() const {
    return parameter != nullptr ? expanded_value(*parameter) : tensor->detach();
  }
};

class Inventory final : public FieldVisitor {
 public:
  Inventory(const char* op, ConstModelRef model) : op_(op) {
    detail::check_fields(op, model);
    model.accept(*this);
  }

  std::map<std::string, Place> places;

 private:
  void on_parameter(Parameter& parameter) override {
    Cell& cell = *detail::TensorAccess::cell(parameter);
    add({&cell.value, &cell});
  }
  void on_buffer(Buffer& buffer) override {
    add({&detail::TensorAccess::cell(buffer)->value, nullptr});
  }
  void on_tensor(Tensor& x) override {
    add({.tensor = &x, .parameter = nullptr, .is_plain = true});
  }

  void add(Place place) {
    if (!place.tensor->defined() || places.emplace(path(), place).second) return;
    detail::fail("{}: two fields of the model are named \"{}\". Rename one.", op_, path());
  }

  const char* op_;
};

bool repeats_elements(const Tensor& x) {
  return std::find(x.strides().begin(), x.strides().end(), 0) != x.strides().end();
}

bool is_batch_counter(const std::string& name, const Place& place) {
  return (name == "num_batches_tracked" || name.ends_with(".num_batches_tracked")) &&
         place.shape().empty();
}

bool differ_by_a_prefix(const std::string& a, const std::string& b) {
  return a.ends_with("." + b) || b.ends_with("." + a);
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
    state = detail::renamed(std::move(state), options, problems_);
    const auto pruned = detail::extract_pruned(origin, state);
    const std::vector<std::string> absent = plan_all(inventory, state, pruned);
    reconcile_shared_memory(inventory);

    Shapes missing;
    std::size_t fields = inventory.places.size();
    for (const std::string& name : absent) {
      const Place& place = inventory.places.at(name);
      if (is_batch_counter(name, place)) {
        --fields;  // Older files lack it, and PyTorch leaves it as it is.
      } else if (!is_loaded_by_another_name(place)) {
        missing[name] = place.shape();
      }
    }
    Shapes unused;
    for (const auto& [name, source] : state) unused[name] = source.shape();
    for (const auto& [name, source] : pruned) unused[name] = source.pruning->shape();
    const std::size_t entries = unused.size();
    std::erase_if(unused,
                  [&](const auto& entry) { return inventory.places.contains(entry.first); });

    for (const auto& [name, shape] : missing) {
      result_.missing.push_back(name);
      if (options.strict) add_problem(fmt::format("{} {} is missing", name, shape));
    }
    for (const auto& [name, shape] : unused) {
      result_.unused.push_back(name);
      if (options.strict) add_problem(fmt::format("{} {} is not in the model", name, shape));
    }
    if (problems_.empty()) check_names_meet(missing, fields, unused, entries);
  }

  const std::vector<std::string>& problems() const { return problems_; }
  const LoadResult& result() const { return result_; }

  void commit() {
    // In place, so that optimizers and plans stay valid.
    for (auto& [name, place, values, rebinds] : writes_) {
      if (place.pruning()) {
        detail::copy_into("load", *place.tensor, values);
      } else if (rebinds) {
        *place.tensor = values;
      } else {
        assign(*place.tensor, values);
      }
    }
    for (auto& [cell, contents] : replacements_) replace_contents(*cell, std::move(contents));
  }

 private:
  struct Write {
    std::string name;
    Place place;
    Tensor values;
    bool rebinds = false;  ///< The field's memory cannot hold the values, so it gets their own.

    void give_own_memory() {
      values = clone(values);
      rebinds = true;
    }
  };

  /// Plans each field that the state names, a tied one once. Returns the names of the others.
  std::vector<std::string> plan_all(const Inventory& inventory, const TensorMap& state,
                                    const std::map<std::string, detail::StoredPruned>& pruned) {
    const auto whole = [&](const std::string& name) {
      const auto found = pruned.find(name);
      return found == pruned.end() ? state.at(name)
                                   : found->second.pruning->expanded(found->second.values);
    };
    std::vector<std::string> absent;
    for (const auto& [name, place] : inventory.places) {
      if (!pruned.contains(name) && !(state.contains(name) && state.at(name).defined())) {
        absent.push_back(name);
      } else if (const auto [first, is_new] = loaded_as_.emplace(place.tensor, name); !is_new) {
        if (!detail::same_values(whole(first->second), whole(name)))
          add_conflict(first->second, name);
      } else if (pruned.contains(name)) {
        plan(name, place, pruned.at(name));
      } else {
        plan(name, place, state.at(name));
      }
    }
    return absent;
  }

  /// Sees to it that no write spoils another, or a source that is yet to be read.
  void reconcile_shared_memory(const Inventory& inventory) {
    std::vector<AddressRange> fields;
    fields.reserve(inventory.places.size());
    for (const auto& [name, place] : inventory.places) fields.emplace_back(*place.tensor);
    std::vector<AddressRange> targets;
    for (Write& write : writes_) {
      const auto holds_source =
          std::bind_front(&AddressRange::overlaps, AddressRange(write.values));
      if (std::ranges::any_of(fields, holds_source)) write.values = clone(write.values);
      targets.emplace_back(*write.place.tensor);
      for (std::size_t i = 0; i + 1 < targets.size(); ++i) {
        if (targets[i].overlaps(targets.back())) reconcile(writes_[i], write);
      }
    }
  }

  void reconcile(const Write& earlier, Write& later) {
    if (earlier.rebinds || later.rebinds) return;
    const Tensor& first = *earlier.place.tensor;
    const Tensor& second = *later.place.tensor;
    if (first.dtype() == second.dtype() &&
        detail::same_values(detail::after_writing(first, earlier.values, second, later.values),
                            earlier.values)) {
      return;
    }
    // Plain tensors share memory by being copied, as in `h = c = zeros(...)`, which ties nothing.
    if (earlier.place.is_plain && later.place.is_plain) return later.give_own_memory();
    add_conflict(earlier.name, later.name);
  }

  void add_conflict(const std::string& first, const std::string& second) {
    add_problem(fmt::format(
        "{} and {} share memory in the model, but have different values here: load into a model "
        "that does not tie them, or erase one of the two from the TensorMap",
        first, second));
  }

  /// Whether the field is tied to a field that is loaded, or such fields cover all its memory.
  bool is_loaded_by_another_name(const Place& place) const {
    const Tensor& field = *place.tensor;
    if (loaded_as_.contains(&field)) return true;
    if (repeats_elements(field)) return false;
    const AddressRange range(field);
    Tensor covered;
    for (const Write& write : writes_) {
      const Tensor& target = *write.place.tensor;
      if (write.rebinds || target.dtype() != field.dtype()) continue;
      if (!range.overlaps(AddressRange(target))) continue;
      if (!covered.defined()) covered = zeros(field.shape(), {.dtype = DType::boolean});
      covered = detail::after_writing(field, covered, target, true);
    }
    return covered.defined() && all(covered).item<bool>();
  }

  /// A partial load may leave most of a model alone, as a backbone's does. It is a mistake if most
  /// of the state then finds no place, or if some of it would under another prefix.
  void check_names_meet(const Shapes& missing, std::size_t fields, const Shapes& unused,
                        std::size_t entries) {
    if (unused.empty() || 2 * missing.size() <= fields) return;
    const auto refuse = [&](const std::string& theirs, const std::string& ours) {
      add_problem(fmt::format(
          "{}, and {} of its {} entries would go unused: it has names like {}, and the model like "
          "{}. Change their start with {{.rename = ...}}, load into a part of the model, or erase "
          "the surplus from the TensorMap",
          missing.size() == fields
              ? "nothing would be loaded"
              : fmt::format("{} of the model's {} fields would stay as they are", missing.size(),
                            fields),
          unused.size(), entries, theirs, ours));
    };
    if (2 * unused.size() > entries) return refuse(unused.begin()->first, missing.begin()->first);
    for (const auto& [theirs, their_shape] : unused) {
      for (const auto& [ours, our_shape] : missing) {
        if (their_shape == our_shape && differ_by_a_prefix(theirs, ours))
          return refuse(theirs, ours);
      }
    }
  }

  void plan(const std::string& name, const Place& place, Tensor source) {
    const Tensor& target = *place.tensor;
    // As in PyTorch: old files hold a scalar as [1], and averaging checkpoints makes counters
    // floats.
    if (place.shape().empty() && source.shape() == Shape(1)) source = squeeze(source, 0);
    const bool loses_fractions = is_floating(source.dtype()) && !is_floating(target.dtype()) &&
                                 !is_batch_counter(name, place);
    if (source.shape() != place.shape() || loses_fractions) {
      return add_problem(fmt::format("{} is {} {}, but the model's is {} {}", name, source.dtype(),
                                     source.shape(), target.dtype(), place.shape()));
    }
    Tensor values = source.detach().to(target.device()).to(target.dtype());
    if (place.pruning() && restores_masks_) return replace(place, values, nullptr, false);
    if (const auto pruning = place.pruning()) {
      const Tensor masked = pruning->expanded(values);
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
    writes_.push_back({.name = name, .place = place, .values = std::move(values)});
    if (!place.pruning() && repeats_elements(target)) writes_.back().give_own_memory();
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
      values = detail::with_strides("load", pruning ? pruning->expanded(values) : values,
                                    place.tensor->strides());
    }
    replacements_.emplace_back(place.parameter, contents_for(values, pruning, packs));
  }

  void add_problem(std::string problem) { problems_.push_back(std::move(problem)); }

  bool applies_masks_, restores_masks_;
  std::vector<std::string> problems_;
  LoadResult result_;
  std::map<const Tensor*, std::string> loaded_as_;
  std::vector<Write> writes_;
  std::vector<std::pair<Cell*, detail::CellContents>> replacements_;
};

LoadResult load_from(const std::string& origin, ModelRef model, TensorMap state,
                     const LoadOptions& options) {
  Loading loading(origin, model, std::move(state), options, false);
  if (!loading.problems().empty()) {
    detail::fail("{} does not match the model, which was left as it was:\n  {}", origin,
                 fmt::join(loading.problems(), "\n  "));
  }
  loading.commit();
  return loading.result();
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

LoadResult load_state_dict(ModelRef model, const TensorMap& state, const LoadOptions& options) {
  return load_from("load_state_dict: the state", model, state, options);
}

void save(ConstModelRef model, const std::filesystem::path& path, const SaveOptions& options) {
  save_tensors(stored_form(model, options), path, options.metadata);
}

LoadResult load(ModelRef model, const std::filesystem::path& path, const LoadOptions& options) {
  TensorMap state = load_tensors(path, {.keep_bfloat16 = true});
  if (options.rename.empty() && options.rename_patterns.empty() &&
      state.contains(detail::kCheckpointHeader)) {
    detail::fail(
        "{}: this is a checkpoint, and not weights alone. Resume from it with nn::Checkpoint, or "
        "load its part NAME with {{.strict = false, .rename = {{{{\"NAME/\", \"\"}}}}}}.",
        path.string());
  }
  return load_from(path.string(), model, std::move(state), options);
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
