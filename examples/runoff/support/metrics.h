// How well a simulated flow matches the observed one.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "moments.h"

#include "reprise/core/detail/statistics.h"

namespace examples::runoff {

/// What every metric is computed from. It covers the days on which neither series has a gap.
struct Agreement {
  Agreement() = default;
  Agreement(std::span<const float> observed_flow, std::span<const float> simulated_flow);

  std::vector<double> observed_values, simulated_values;
  std::vector<std::int64_t> days;  ///< Of those values, counted from the period's first.
  Moments observed, simulated;
  double covariance = NAN;
  double mean_squared_error = NAN;
};

struct Metric {
  std::string_view name;  ///< NeuralHydrology's, as in a CSV header.
  std::string_view key;   ///< The name in JSON.
  double (*formula)(const Agreement&);

  /// NaN where it is not defined, as NSE is not for a constant observed flow.
  double operator()(const Agreement& agreement) const;
};

extern const Metric kNse;  ///< The Nash-Sutcliffe efficiency.
extern const Metric kKge;  ///< The Kling-Gupta efficiency.

/// NSE, KGE, and the metrics with these names in any case, or "all". Throws for an unknown name.
std::vector<Metric> choose_metrics(std::span<const std::string> names);

using reprise::detail::median;

}  // namespace examples::runoff
