// Summaries of measurements: the median, and rows sorted by their time.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

namespace reprise::detail {

/// The median of the values that are not NaN, or `otherwise` if there are none.
inline double median(std::vector<double> values, double otherwise = NAN) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return otherwise;
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// The values of a map, those with the most `seconds` first.
template <class Map, class Seconds>
std::vector<typename Map::mapped_type> costliest_first(const Map& rows, Seconds seconds) {
  std::vector<typename Map::mapped_type> sorted;
  sorted.reserve(rows.size());
  for (const auto& row : rows) sorted.push_back(row.second);
  std::ranges::stable_sort(sorted, std::greater<>(), seconds);
  return sorted;
}

}  // namespace reprise::detail
