#include "reprise/nn/state.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "pruned_state.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/kernels/detail/fail.h"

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
  explicit Loading(const LoadOptions& options) : options_(options) {}

  void plan(const std::string& name, const Place& place, const Tensor& source) {
    const Tensor& target = *place.tensor;
    const bool loses_fractions =
        source.dtype() == DType::float32 && target.dtype() != DType::float32;
    if (source.shape() != place.shape() || loses_fractions) {
      return add_problem(fmt::format("{} is {} {}, but the model's is {} {}", name, source.dtype(),
                                     source.shape(), target.dtype(), place.shape()));
    }
    Tensor values = source.detach().to(target.device()).to(target.dtype());
    if (const auto pruning = place.pruning()) {
      const Tensor masked = pruning->masked(values);
      const auto lost =
          sum(where(pruning->mask(target.device()), 0, values) != 0).item<std::int64_t>();
      if (lost > 0 && !options_.apply_masks) {
        return add_problem(fmt::format(
            "{} has {} weights that are not zero where the model's is pruned: call nn::unprune "
            "first, or drop them with {{.apply_masks = true}}",
            name, lost));
      }
      values = is_packed(*place.parameter) ? pruning->packed(values) : masked;
    }
    writes_.emplace_back(place, std::move(values));
  }

  void plan(const std::string& name, const Place& place, const detail::StoredPruned& source) {
    if (place.parameter == nullptr || source.pruning->shape() != place.shape()) {
      return add_problem(fmt::format(
          "{} is a pruned parameter {}, but the model's is {} {}", name, source.pruning->shape(),
          place.parameter != nullptr ? "a parameter" : "a tensor", place.shape()));
    }
    replacements_.emplace_back(
        place.parameter,
        contents_for(source.values.to(place.tensor->device()), source.pruning, source.runs_sparse));
  }

  void add_problem(const std::string& problem) { problems_ += "\n  " + problem; }

  void commit(const std::string& origin) {
    if (!problems_.empty()) {
      detail::fail("{} does not match the model, which was left as it was:{}", origin, problems_);
    }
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
  LoadOptions options_;
  std::string problems_;
  std::vector<std::pair<Place, Tensor>> writes_;
  std::vector<std::pair<Cell*, detail::CellContents>> replacements_;
};

void load_from(const std::string& origin, ModelRef model, TensorMap state,
               const LoadOptions& options) {
  detail::refuse_in_compiled_step("load");
  const Inventory inventory("load", model);
  const std::map<std::string, detail::StoredPruned> pruned = detail::extract_pruned(origin, state);
  Loading loading(options);
  for (const auto& [name, place] : inventory.places) {
    if (pruned.contains(name)) {
      loading.plan(name, place, pruned.at(name));
    } else if (state.contains(name) && state.at(name).defined()) {
      loading.plan(name, place, state.at(name));
    } else if (options.strict) {
      loading.add_problem(fmt::format("{} {} is missing", name, place.shape()));
    }
  }
  const auto check_known = [&](const std::string& name, const Shape& shape) {
    if (!options.strict || inventory.places.contains(name)) return;
    loading.add_problem(fmt::format("{} {} is not in the model", name, shape));
  };
  for (const auto& [name, source] : state) check_known(name, source.shape());
  for (const auto& [name, source] : pruned) check_known(name, source.pruning->shape());
  loading.commit(origin);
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
  const Inventory inventory("save", model);
  TensorMap state;
  for (const auto& [name, place] : inventory.places) {
    if (place.pruning() && !options.dense) {
      store_pruned(name, *place.parameter, state);
    } else {
      state[name] = place.whole();
    }
  }
  save_safetensors(state, path);
}

void load(ModelRef model, const std::filesystem::path& path, const LoadOptions& options) {
  load_from(path.string(), model, load_safetensors(path), options);
}

}  // namespace reprise::nn
