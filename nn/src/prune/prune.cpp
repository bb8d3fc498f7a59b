// Magnitude pruning, per layer or global, and the cubic schedule of gradual pruning.
#include "reprise/nn/prune.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "prune/pruning.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/nn/parameters.h"

namespace reprise::nn {
namespace {

using detail::Cell;
using detail::fail;
using detail::Pruning;
using detail::TensorAccess;

bool is_weight(const NamedParameter& item) { return item.parameter.shape().size() >= 2; }

bool is_within(const std::string& name, const std::string& module) {
  return name == module || name.starts_with(module + ".");
}

void require_density(const char* op, double density) {
  if (density >= 0 && density <= 1) return;
  fail("{}: the density is {}, but must be from 0 to 1: it is the share that is kept.", op,
       density);
}

void require_small(const char* op, const Shape& shape) {
  if (shape.product() <= std::numeric_limits<std::int32_t>::max()) return;
  fail("{}: a parameter of shape {} has 2^31 elements or more. Split it.", op, shape);
}

/// The weights of one parameter that are still kept.
struct Survivors {
  explicit Survivors(const NamedParameter& item)
      : cell(TensorAccess::cell(item.parameter).get()), shape(item.parameter.shape()) {
    require_small("prune", shape);
    const std::shared_ptr<const Pruning> pruning = detail::pruning_of(*cell);
    magnitudes = (pruning ? pruning->packed(cell->value) : cell->value).to_vector();
    for (float& value : magnitudes) {
      if (std::isnan(value)) {
        fail("prune: \"{}\" holds a NaN, so its weights have no order. Training has diverged.",
             item.name);
      }
      value = std::abs(value);
    }
    if (pruning) {
      positions = pruning->kept();
    } else {
      positions.resize(magnitudes.size());
      std::iota(positions.begin(), positions.end(), 0);
    }
  }

  Cell* cell;
  Shape shape;
  std::vector<std::int32_t> positions;
  std::vector<float> magnitudes;
};

/// Leaves in `positions` the largest weights of all the layers together. Ties go to the earlier.
void keep_largest(std::span<Survivors> layers, double density) {
  std::vector<float> all;
  double total = 0;
  for (const Survivors& layer : layers) {
    all.insert(all.end(), layer.magnitudes.begin(), layer.magnitudes.end());
    total += static_cast<double>(layer.shape.product());
  }
  const std::int64_t count = std::llround(density * total);
  if (count >= std::ssize(all)) return;
  std::nth_element(all.begin(), all.begin() + count, all.end(), std::greater());
  const float threshold = all[count];
  std::int64_t ties = std::count(all.begin(), all.begin() + count, threshold);
  for (Survivors& layer : layers) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < layer.magnitudes.size(); ++i) {
      const float magnitude = layer.magnitudes[i];
      if (magnitude > threshold || (magnitude == threshold && ties-- > 0)) {
        layer.positions[kept++] = layer.positions[i];
      }
    }
    layer.positions.resize(kept);
  }
}

/// Layers differ in scale, so a global threshold alone can take every weight of one, and then no
/// signal passes. This puts each layer's largest weights above any threshold.
void protect_a_floor(Survivors& layer, double density) {
  constexpr double kShareOfDensity = 0.1;
  const auto wanted = static_cast<std::int64_t>(
      std::ceil(kShareOfDensity * density * static_cast<double>(layer.shape.product())));
  std::vector<std::int32_t> order(layer.magnitudes.size());
  std::iota(order.begin(), order.end(), 0);
  const auto floor = order.begin() + std::min<std::int64_t>(wanted, std::ssize(order));
  std::ranges::nth_element(order, floor, {},
                           [&](std::int32_t i) { return std::pair(-layer.magnitudes[i], i); });
  for (auto i = order.begin(); i != floor; ++i)
    layer.magnitudes[*i] = std::numeric_limits<float>::infinity();
}

detail::CellContents pruned_to(const Cell& cell, const Shape& shape,
                               std::vector<std::int32_t> kept) {
  kept.shrink_to_fit();
  return detail::contents_for(detail::expanded_value(cell),
                              std::make_shared<Pruning>(shape, std::move(kept)),
                              detail::is_packed(cell));
}

}  // namespace

void prune(ModelRef model, double density, const PruneOptions& options) {
  detail::refuse_in_compiled_step("prune");
  require_density("prune", density);
  const ParameterList all = parameters(model);
  for (const std::string& module : options.except) {
    if (std::ranges::any_of(all, [&](auto& item) { return is_within(item.name, module); }))
      continue;
    fail("prune: \"{}\" in `except` names nothing in the model. nn::parameters lists the names.",
         module);
  }
  std::vector<Survivors> layers;
  for (const NamedParameter& item : all) {
    const auto covers = [&](const std::string& module) { return is_within(item.name, module); };
    if (is_weight(item) && std::ranges::none_of(options.except, covers)) layers.emplace_back(item);
  }
  if (layers.empty()) {
    fail("prune: there is no weight to prune: no parameter has two axes, outside `except`.");
  }
  if (options.scope == PruneScope::global) {
    for (Survivors& layer : layers) protect_a_floor(layer, density);
    keep_largest(layers, density);
  } else {
    for (Survivors& layer : layers) keep_largest({&layer, 1}, density);
  }

  // What can run out of memory comes before the first change.
  std::vector<detail::CellContents> contents;
  contents.reserve(layers.size());
  for (Survivors& layer : layers) {
    contents.push_back(pruned_to(*layer.cell, layer.shape, std::move(layer.positions)));
  }
  for (std::size_t i = 0; i < layers.size(); ++i) {
    detail::replace_contents(*layers[i].cell, std::move(contents[i]));
  }
}

void set_mask(Parameter& parameter, const Tensor& mask) {
  detail::refuse_in_compiled_step("set_mask");
  const Shape shape = parameter.shape();
  require_small("set_mask", shape);
  detail::require_type("set_mask", mask, DType::boolean, "the mask");
  detail::require_shape("set_mask", mask, shape, "the mask");
  std::vector<std::int32_t> kept;
  std::int32_t position = 0;
  for (const std::uint8_t is_kept : mask.to_vector<std::uint8_t>()) {
    if (is_kept != 0) kept.push_back(position);
    ++position;
  }
  Cell& cell = *TensorAccess::cell(parameter);
  detail::replace_contents(cell, pruned_to(cell, shape, std::move(kept)));
}

Tensor mask_of(const Parameter& parameter) {
  const Device device = parameter.device();
  const std::shared_ptr<const Pruning> pruning = detail::pruning_of(*TensorAccess::cell(parameter));
  return pruning ? clone(pruning->mask(device))
                 : ones(parameter.shape(), {.dtype = DType::boolean, .device = device});
}

void unprune(ModelRef model) {
  detail::refuse_in_compiled_step("unprune");
  for (const NamedParameter& item : parameters(model)) {
    Cell& cell = *TensorAccess::cell(item.parameter);
    if (detail::pruning_of(cell) == nullptr) continue;
    detail::replace_contents(cell,
                             detail::contents_for(detail::expanded_value(cell), nullptr, false));
  }
}

double density(ConstModelRef model) {
  std::int64_t kept = 0;
  std::int64_t total = 0;
  for (const NamedParameter& item : parameters(model)) {
    if (!is_weight(item)) continue;
    const auto pruning = detail::pruning_of(*TensorAccess::cell(item.parameter));
    kept += pruning ? pruning->entries() : item.parameter.shape().product();
    total += item.parameter.shape().product();
  }
  return total == 0 ? 1 : static_cast<double>(kept) / static_cast<double>(total);
}

namespace {

void check(const GradualPruning& schedule) {
  require_density("GradualPruning", schedule.final_density);
  if (schedule.first_step <= schedule.last_step && schedule.every >= 1) return;
  fail("GradualPruning: cannot prune every {} steps from step {} to step {}.", schedule.every,
       schedule.first_step, schedule.last_step);
}

}  // namespace

bool GradualPruning::is_due(std::int64_t step) const {
  check(*this);
  return step == last_step ||
         (step > first_step && step < last_step && (step - first_step) % every == 0);
}

double GradualPruning::density_at(std::int64_t step) const {
  check(*this);
  if (step >= last_step) return final_density;
  if (step <= first_step) return 1;
  const double left =
      static_cast<double>(last_step - step) / static_cast<double>(last_step - first_step);
  return final_density + (1 - final_density) * left * left * left;
}

}  // namespace reprise::nn
