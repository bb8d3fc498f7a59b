// Fits the scaler, and saves and loads it with the weights.
#include "scaler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "moments.h"
#include "reprise/core/creation.h"

namespace examples::runoff {
namespace {

using namespace reprise;
using data::Date;

constexpr std::string_view kPrefix = "scaler.";

Scale scale_of(const std::string& name, const Moments& moments, int correction,
               const std::string& where) {
  if (moments.count() == 0) {
    throw Error(fmt::format("cannot standardise \"{}\": it has no value {}.", name, where));
  }
  Scale scale{name, static_cast<float>(moments.mean()),
              static_cast<float>(moments.deviation(correction))};
  if (!std::isnormal(scale.deviation)) {
    throw Error(fmt::format("cannot standardise \"{}\": it is always {} {}. Leave it out.", name,
                            scale.mean, where));
  }
  return scale;
}

/// Calls `visit(name in a file, scale)` for each scale.
template <class AnyScaler, class Visit>
void for_each_scale(AnyScaler& scaler, const Visit& visit) {
  const auto visit_list = [&](const char* kind, auto& scales) {
    for (std::size_t i = 0; i < scales.size(); ++i) {
      visit(fmt::format("{}{}.{}.{}", kPrefix, kind, i, scales[i].name), scales[i]);
    }
  };
  visit_list("inputs", scaler.inputs);
  visit_list("attributes", scaler.attributes);
  if (scaler.targets.size() > 1) return visit_list("targets", scaler.targets);
  visit(fmt::format("{}target.{}", kPrefix, scaler.targets[0].name), scaler.targets[0]);
}

bool is_scale(const TensorMap::value_type& entry) { return entry.first.starts_with(kPrefix); }

}  // namespace

Scaler fit_scaler(const Task& task, std::int64_t warm_up) {
  const data::Period period = task.train.period;
  std::vector<Moments> inputs(task.inputs.size()), attributes(task.attributes.size());
  std::vector<Moments> targets(task.targets.size());
  for (const std::size_t position : task.train.basins) {
    const data::Site& basin = task.basins[position];
    const data::Period days = overlap(basin.period, {period.first - warm_up, period.last});
    for (Date date = days.first; date <= days.last; date = date + 1) {
      const std::span<const float> day = task.day(basin, date);
      for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].add(day[i]);
      if (!period.contains(date)) continue;
      for (std::size_t i = 0; i < targets.size(); ++i) targets[i].add(day[inputs.size() + i]);
    }
    for (std::size_t i = 0; i < attributes.size(); ++i) attributes[i].add(basin.attributes[i]);
  }

  const std::string in_period =
      fmt::format("in the train period, {} to {}", to_string(period.first), to_string(period.last));
  Scaler scaler;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    scaler.targets.push_back(scale_of(task.targets[i], targets[i], 0, in_period));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    scaler.inputs.push_back(scale_of(task.inputs[i], inputs[i], 0, in_period));
  }
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    scaler.attributes.push_back(
        scale_of(task.attributes[i], attributes[i], 1, "in the train basins"));
  }
  return scaler;
}

TensorMap to_tensors(const Scaler& scaler) {
  TensorMap state;
  for_each_scale(scaler, [&](const std::string& name, const Scale& scale) {
    state[name] = tensor({scale.mean, scale.deviation});
  });
  return state;
}

bool holds_scaler(const TensorMap& state) { return std::ranges::any_of(state, is_scale); }

void adopt_columns(const TensorMap& state, Options& options) {
  const auto names_of = [&](const char* kind) {
    std::vector<std::string> names;
    while (true) {
      const std::string start = fmt::format("{}{}.{}.", kPrefix, kind, names.size());
      const auto entry = state.lower_bound(start);
      if (entry == state.end() || !entry->first.starts_with(start)) return names;
      names.push_back(entry->first.substr(start.size()));
    }
  };
  const std::vector<std::string> inputs = names_of("inputs"), attributes = names_of("attributes");
  if (options.inputs.empty() || std::ranges::is_permutation(options.inputs, inputs))
    options.inputs = inputs;
  if (options.attributes.empty() && options.config.empty()) {
    options.attributes = attributes.empty() ? std::vector<std::string>{"none"} : attributes;
  }
  std::vector<std::string> targets = names_of("targets");
  const std::string start = fmt::format("{}target.", kPrefix);
  const auto target = state.lower_bound(start);
  if (target != state.end() && target->first.starts_with(start)) {
    targets = {target->first.substr(start.size())};
  }
  if (options.targets.empty()) options.targets = targets;
}

Scaler take_scaler(TensorMap& state, const Task& task, const std::string& file) {
  Scaler scaler;
  for (const std::string& name : task.targets) scaler.targets.push_back({name});
  for (const std::string& name : task.inputs) scaler.inputs.push_back({name});
  for (const std::string& name : task.attributes) scaler.attributes.push_back({name});

  std::vector<std::string> only_here, only_there;
  for_each_scale(scaler, [&](const std::string& name, Scale& scale) {
    const TensorMap::node_type entry = state.extract(name);
    if (entry.empty()) return only_here.push_back(name.substr(kPrefix.size()));
    const std::vector<float> values = entry.mapped().to_vector();
    if (values.size() != 2 || !std::isfinite(values[0]) || !std::isnormal(values[1])) {
      throw Error(fmt::format("{}: {} is not a mean and a deviation.", file, name));
    }
    scale.mean = values[0];
    scale.deviation = values[1];
  });
  for (const auto& entry : state) {
    if (is_scale(entry)) only_there.push_back(entry.first.substr(kPrefix.size()));
  }
  if (only_here.empty() && only_there.empty()) return scaler;
  throw Error(
      fmt::format("{} was trained on other columns. Only it has [{}], and only this run has [{}]. "
                  "Leave --inputs, --target and --attributes out.",
                  file, fmt::join(only_there, ", "), fmt::join(only_here, ", ")));
}

}  // namespace examples::runoff
