// The formulas of NSE, KGE and the other hydrological metrics.
#include "metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "config_file.h"
#include "reprise/kernels/error.h"
#include "signatures.h"

namespace examples::runoff {
namespace {

double nse(const Agreement& a) { return 1 - a.mean_squared_error / a.observed.variance(); }
double mse(const Agreement& a) { return a.mean_squared_error; }
double rmse(const Agreement& a) { return std::sqrt(a.mean_squared_error); }
double alpha(const Agreement& a) { return a.simulated.deviation() / a.observed.deviation(); }
double beta_kge(const Agreement& a) { return a.simulated.mean() / a.observed.mean(); }
double beta_nse(const Agreement& a) {
  return (a.simulated.mean() - a.observed.mean()) / a.observed.deviation();
}
double correlation(const Agreement& a) {
  return a.covariance / (a.observed.deviation() * a.simulated.deviation());
}
double kge(const Agreement& a) {
  return 1 - std::hypot(correlation(a) - 1, alpha(a) - 1, beta_kge(a) - 1);
}

constexpr Metric kOthers[] = {{"MSE", "mse", mse},
                              {"RMSE", "rmse", rmse},
                              {"Alpha-NSE", "alpha_nse", alpha},
                              {"Beta-NSE", "beta_nse", beta_nse},
                              {"Beta-KGE", "beta_kge", beta_kge},
                              {"Pearson-r", "pearson_r", correlation},
                              {"FHV", "fhv", high_flow_bias},
                              {"FMS", "fms", middle_slope_bias},
                              {"FLV", "flv", low_flow_bias},
                              {"Peak-Timing", "peak_timing", peak_timing},
                              {"Missed-Peaks", "missed_peaks", missed_peaks},
                              {"Peak-MAPE", "peak_mape", peak_error}};

}  // namespace

const Metric kNse{"NSE", "nse", nse};
const Metric kKge{"KGE", "kge", kge};

Agreement::Agreement(std::span<const float> observed_flow, std::span<const float> simulated_flow) {
  Moments squared_errors, products;
  for (std::size_t day = 0; day < observed_flow.size(); ++day) {
    const double error = static_cast<double>(simulated_flow[day]) - observed_flow[day];
    if (std::isnan(error)) continue;
    observed_values.push_back(observed_flow[day]);
    simulated_values.push_back(simulated_flow[day]);
    days.push_back(static_cast<std::int64_t>(day));
    observed.add(observed_flow[day]);
    simulated.add(simulated_flow[day]);
    squared_errors.add(error * error);
  }
  for (std::size_t day = 0; day < observed_flow.size(); ++day) {
    products.add((observed_flow[day] - observed.mean()) * (simulated_flow[day] - simulated.mean()));
  }
  covariance = products.mean();
  mean_squared_error = squared_errors.mean();
}

double Metric::operator()(const Agreement& agreement) const {
  if (agreement.days.empty()) return NAN;
  const double value = formula(agreement);
  return std::isfinite(value) ? value : NAN;
}

std::vector<Metric> choose_metrics(std::span<const std::string> names) {
  std::vector<std::string> wanted(names.size());
  std::ranges::transform(names, wanted.begin(), lower_case);
  const bool wants_all = std::erase(wanted, "all") > 0;
  const auto take = [&](std::string_view name) {
    return std::erase(wanted, lower_case(name)) > 0 || wants_all;
  };

  std::vector<Metric> choice{kNse, kKge};
  for (const Metric& metric : choice) take(metric.name);
  std::string known = "NSE, KGE";
  for (const Metric& metric : kOthers) {
    if (take(metric.name)) choice.push_back(metric);
    known += fmt::format(", {}", metric.name);
  }
  if (wanted.empty()) return choice;
  throw reprise::Error(fmt::format("metrics: there is no \"{}\", only {}.", wanted[0], known));
}

}  // namespace examples::runoff
