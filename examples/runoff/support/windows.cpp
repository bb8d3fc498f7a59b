// Finds the windows without gaps, and copies them into standardised, time-major batches.
#include "windows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "moments.h"

namespace examples::runoff {
namespace {

using namespace reprise;
using data::Date;

/// Windows that are copied side by side: enough to fill whole cache lines of a time-major batch,
/// and few enough for the processor to prefetch each.
constexpr std::size_t kWindowsAtOnce = 16;

std::vector<float> standardised_attributes(const data::Site& site, const Scaler& scaler) {
  std::vector<float> values;
  for (std::size_t i = 0; i < site.attributes.size(); ++i) {
    const Scale& scale = scaler.attributes[i];
    if (std::isnan(site.attributes[i])) {
      throw Error(fmt::format("basin {} has no value for the attribute \"{}\". Leave out either.",
                              site.id, scale.name));
    }
    values.push_back(scale.apply(static_cast<float>(site.attributes[i])));
  }
  return values;
}

std::vector<float> spreads_of(const Task& task, const data::Site& site, data::Period period) {
  std::vector<float> spreads;
  const data::Period days = overlap(site.period, period);
  for (std::size_t target = 0; target < task.targets.size(); ++target) {
    Moments moments;
    for (Date date = days.first; date <= days.last; date = date + 1) {
      moments.add(task.observed(site, date)[target]);
    }
    // A NaN would reach the gradient even of days that the loss leaves out.
    spreads.push_back(moments.count() > 0 ? static_cast<float>(moments.deviation()) : 0);
  }
  return spreads;
}

}  // namespace

Windows::Windows(const Task& task, const Part& part, const Scaler& scaler,
                 const WindowOptions& options)
    : scaler_(scaler),
      options_(options),
      width_(std::ssize(task.inputs) + std::ssize(task.targets)) {
  std::int64_t most = 0;
  for (const std::size_t i : part.basins)
    most += overlap(task.basins[i].period, part.period).days();
  windows_.reserve(most);
  for (const std::size_t position : part.basins) {
    const data::Site& site = task.basins[position];
    add_windows(task, site, part.period);
    basins_.push_back({site.values.data(), standardised_attributes(site, scaler),
                       spreads_of(task, site, part.period)});
  }
  options_.batch_size = std::min(options.batch_size, size());
}

void Windows::add_windows(const Task& task, const data::Site& site, data::Period period) {
  const data::Period days = overlap(site.period, {period.first - options_.warm_up(), period.last});
  std::int64_t without_gap = 0;
  std::int64_t since_observation = options_.predicted_days;
  for (Date date = days.first; date <= days.last; date = date + 1) {
    const std::span<const float> day = task.day(site, date);
    without_gap = has_gap(day.first(task.inputs.size())) ? 0 : without_gap + 1;
    since_observation = has_value(task.observed(site, date)) ? 0 : since_observation + 1;
    if (without_gap < options_.days) continue;
    if (options_.needs_observation && since_observation >= options_.predicted_days) continue;
    windows_.push_back({static_cast<std::int32_t>(basins_.size()),
                        static_cast<std::int32_t>(date - site.period.first)});
  }
}

Batch Windows::batch(data::Indices indices) const {
  const std::int64_t count = std::max(std::ssize(indices), options_.batch_size);
  std::vector<Window> chosen(count, windows_[indices[0]]);
  std::ranges::transform(indices, chosen.begin(), [&](std::int64_t i) { return windows_[i]; });

  const std::int64_t inputs = std::ssize(scaler_.inputs), targets = width_ - inputs;
  Batch batch{.inputs = empty({options_.days, count, inputs}),
              .observed = empty({options_.predicted_days, count, targets}),
              .spread = empty({count, targets})};
  fill_inputs(chosen, batch.inputs.span<float>());
  const std::span<float> observed = batch.observed.span<float>();
  const std::span<float> spread = batch.spread.span<float>();
  for (std::int64_t i = 0; i < count; ++i) {
    const Basin& basin = basins_[chosen[i].basin];
    std::ranges::copy(basin.spreads, &spread[i * targets]);
    const std::int64_t first = chosen[i].end + 1 - options_.predicted_days;
    for (std::int64_t day = 0; day < options_.predicted_days; ++day) {
      for (std::int64_t target = 0; target < targets; ++target) {
        const float value = basin.values[(first + day) * width_ + inputs + target];
        observed[(day * count + i) * targets + target] =
            i < std::ssize(indices) ? scaler_.targets[target].apply(value) : NAN;
      }
    }
  }
  if (scaler_.attributes.empty()) return batch;
  batch.attributes = empty({count, std::ssize(scaler_.attributes)});
  auto row = batch.attributes.span<float>().begin();
  for (const Window window : chosen)
    row = std::ranges::copy(basins_[window.basin].attributes, row).out;
  return batch;
}

void Windows::fill_inputs(std::span<const Window> chosen, std::span<float> inputs) const {
  const std::size_t width = scaler_.inputs.size();
  // The scales are repeated for each window, so that one flat loop applies them.
  std::vector<float> means, deviations;
  for (std::size_t i = 0; i < kWindowsAtOnce * width; ++i) {
    means.push_back(scaler_.inputs[i % width].mean);
    deviations.push_back(scaler_.inputs[i % width].deviation);
  }
  for (std::size_t start = 0; start < chosen.size(); start += kWindowsAtOnce) {
    const std::size_t count = std::min(kWindowsAtOnce, chosen.size() - start);
    const float* first_days[kWindowsAtOnce];
    for (std::size_t i = 0; i < count; ++i) {
      const auto [basin, end] = chosen[start + i];
      first_days[i] = basins_[basin].values + (end + 1 - options_.days) * width_;
    }
    for (std::int64_t day = 0; day < options_.days; ++day) {
      float* to = &inputs[(day * chosen.size() + start) * width];
      for (std::size_t i = 0; i < count; ++i) {
        const float* from = first_days[i] + day * width_;
        for (std::size_t input = 0; input < width; ++input) to[i * width + input] = from[input];
      }
      for (std::size_t i = 0; i < count * width; ++i) to[i] = (to[i] - means[i]) / deviations[i];
    }
  }
}

}  // namespace examples::runoff
