// Sorts flows into duration curves, and finds peaks as scipy.signal.find_peaks does.
#include "signatures.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace examples::runoff {
namespace {

using Series = std::vector<double>;
using Peaks = std::vector<std::int64_t>;

constexpr double kTiny = 1e-6;  // Stands for no flow in a logarithm, and guards a quotient.

Series duration_curve(Series flows) {
  std::ranges::sort(flows, std::greater());
  return flows;
}

/// Halves round to even, as in NumPy.
std::int64_t share_of(const Series& flows, double share) {
  return std::llrint(share * static_cast<double>(flows.size()));
}

/// NaN for a negative one.
double log_flow(double flow) { return std::log(flow == 0 ? kTiny : flow); }

Series clipped(Series flows) {
  for (double& flow : flows) flow = std::max(flow, 0.0);
  return flows;
}

/// Local maxima of at least that height. Of two closer than `distance`, the lower is left out.
Peaks find_peaks(const Series& flows, std::int64_t distance, double height = -HUGE_VAL) {
  Peaks by_height;
  for (std::int64_t first = 1; first + 1 < std::ssize(flows); ++first) {
    if (flows[first] <= flows[first - 1] || flows[first] < height) continue;
    std::int64_t last = first;
    while (last + 2 < std::ssize(flows) && flows[last + 1] == flows[first]) ++last;
    if (flows[last + 1] < flows[first]) by_height.push_back((first + last) / 2);
  }
  std::ranges::sort(by_height, std::greater(),
                    [&](std::int64_t at) { return std::pair(flows[at], at); });
  Peaks kept;
  for (const std::int64_t peak : by_height) {
    const auto is_near = [&](std::int64_t other) { return std::abs(other - peak) < distance; };
    if (std::ranges::none_of(kept, is_near)) kept.push_back(peak);
  }
  return kept;
}

/// How far the flow must fall from a peak before it reaches a higher one, or an end.
double prominence(const Series& flows, std::int64_t peak) {
  const auto lowest = [&](std::int64_t step) {
    double least = flows[peak];
    for (std::int64_t at = peak; at >= 0 && at < std::ssize(flows) && flows[at] <= flows[peak];
         at += step) {
      least = std::min(least, flows[at]);
    }
    return least;
  };
  return flows[peak] - std::max(lowest(-1), lowest(1));
}

Peaks largest_peaks(const Agreement& a) {
  Peaks peaks = find_peaks(a.observed_values, 100);
  std::erase_if(peaks, [&](std::int64_t peak) {
    return prominence(a.observed_values, peak) < a.observed.deviation();
  });
  return peaks;
}

/// Whether so many days on each side of the peak have no gap.
bool is_surrounded(const Agreement& a, std::int64_t peak, std::int64_t days) {
  return peak >= days && peak + days < std::ssize(a.days) &&
         a.days[peak + days] - a.days[peak - days] == 2 * days;
}

double percentile_80(Series flows) {
  std::ranges::sort(flows);
  const double place = 0.8 * static_cast<double>(flows.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(flows[below], flows[std::min(below + 1, flows.size() - 1)],
                   place - std::floor(place));
}

}  // namespace

double high_flow_bias(const Agreement& a) {
  const auto volume = [](const Series& flows) {
    const Series curve = duration_curve(flows);
    return std::accumulate(curve.begin(), curve.begin() + share_of(curve, 0.02), 0.0);
  };
  return 100 * (volume(a.simulated_values) / volume(a.observed_values) - 1);
}

double middle_slope_bias(const Agreement& a) {
  if (a.days.size() < 2) return NAN;
  const auto slope = [](const Series& flows) {
    const Series curve = duration_curve(flows);
    return log_flow(curve[share_of(curve, 0.2)]) - log_flow(curve[share_of(curve, 0.7)]);
  };
  const double observed = slope(a.observed_values);
  return 100 * (slope(clipped(a.simulated_values)) - observed) / (observed + kTiny);
}

double low_flow_bias(const Agreement& a) {
  if (a.days.size() < 2) return NAN;
  const auto volume = [](const Series& flows) {
    const Series curve = duration_curve(flows);
    Series logs(curve.end() - share_of(curve, 0.3), curve.end());
    std::ranges::transform(logs, logs.begin(), log_flow);
    const double least = std::ranges::min(logs);
    return std::accumulate(logs.begin(), logs.end(), 0.0,
                           [&](double sum, double value) { return sum + (value - least); });
  };
  const double observed = volume(a.observed_values);
  return -100 * (volume(clipped(a.simulated_values)) - observed) / (observed + kTiny);
}

double peak_timing(const Agreement& a) {
  constexpr std::int64_t kDays = 3;
  Moments errors;
  for (const std::int64_t peak : largest_peaks(a)) {
    if (!is_surrounded(a, peak, kDays)) continue;
    const auto at = a.simulated_values.begin() + peak;
    const bool peaks_too = at[0] > at[-1] && at[0] > at[1];
    errors.add(peaks_too ? 0
                         : static_cast<double>(
                               std::abs(std::max_element(at - kDays, at + kDays + 1) - at)));
  }
  return errors.mean();
}

double missed_peaks(const Agreement& a) {
  const auto peaks_of = [](const Series& flows) {
    return find_peaks(flows, 30, percentile_80(flows));
  };
  const Peaks observed = peaks_of(a.observed_values), simulated = peaks_of(a.simulated_values);
  const auto missed = std::ranges::count_if(observed, [&](std::int64_t peak) {
    const auto is_near = [&](std::int64_t other) { return std::abs(other - peak) <= 1; };
    return is_surrounded(a, peak, 1) && std::ranges::none_of(simulated, is_near);
  });
  return observed.empty() ? 0 : static_cast<double>(missed) / static_cast<double>(observed.size());
}

double peak_error(const Agreement& a) {
  Moments errors;
  for (const std::int64_t peak : largest_peaks(a)) {
    errors.add(100 * std::abs(a.simulated_values[peak] / a.observed_values[peak] - 1));
  }
  return errors.mean();
}

}  // namespace examples::runoff
