// Rounding to float32 is ordinary while it is small beside the differences between the values.
// Three signs say that it is not: the error is a visible part of their range; successive values
// become equal, as in a long run of time stamps; or distinct whole numbers do, as with ids in any
// order.
#include "files/float64_spread.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

constexpr double kMostErrorOfRange = 0.01;
constexpr double kMostMergedNeighbours = 0.25;
constexpr double kMostMergedIds = 0.01;
/// Values that differ by less than this part of their size are one value with float64's noise.
constexpr double kNoise = 16 * std::numeric_limits<double>::epsilon();
/// A weight or a probability may be all but constant along a row, or from one element to the next.
/// Only larger values are suspect for that.
constexpr double kLeastOffset = 1024;
/// Among very many short rows, some hold values that are close by chance.
constexpr std::int64_t kLeastLength = 8;
constexpr std::int64_t kMostShortLines = 64;

double rounded(double value) { return static_cast<float>(value); }

/// Evenly spaced values of the array.
struct Line {
  std::span<const double> values;
  std::int64_t first, length, step;

  /// Gaps and no-data values are no part of the spread.
  template <class Visit>
  void for_each(Visit visit) const {
    for (std::int64_t i = 0; i < length; ++i) {
      if (const double value = values[first + i * step]; std::abs(value) < 1e19) visit(value);
    }
  }
};

/// How often two different values that follow each other become equal.
class Merges {
 public:
  void add(double value) {
    if (std::abs(value - last_) > kNoise * std::abs(value)) {
      ++changes_;
      if (std::abs(value) >= kLeastOffset && rounded(value) == rounded(last_)) ++merged_;
    }
    last_ = value;
  }
  bool exceed(double share) const { return merged_ > share * changes_; }

 private:
  double last_ = std::numeric_limits<double>::quiet_NaN();
  double changes_ = 0, merged_ = 0;
};

bool merges_ids(const Line& line) {
  std::vector<double> ids;
  line.for_each([&](double value) { ids.push_back(value); });
  std::ranges::sort(ids);
  Merges merges;
  for (const double id : ids) merges.add(id);
  return merges.exceed(kMostMergedIds);
}

void check(const Line& line, double least_size, const std::string& what) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  double error = 0;
  bool all_whole = true;
  Merges neighbours;
  line.for_each([&](double value) {
    low = std::min(low, value);
    high = std::max(high, value);
    error = std::max(error, std::abs(value - rounded(value)));
    all_whole = all_whole && value == std::trunc(value);
    neighbours.add(value);
  });
  const double size = std::max(-low, high);
  if (error == 0 || size < least_size || high - low <= kNoise * size) return;
  if (error > kMostErrorOfRange * (high - low) || neighbours.exceed(kMostMergedNeighbours) ||
      (all_whole && merges_ids(line))) {
    fail(
        "{} holds float64 values from {} to {}, which float32 would move by up to {:.3g} and no "
        "longer tell apart. Save ids and time stamps as int64, or subtract an offset first. To "
        "accept the rounding, save them as float32.",
        what, low, high, error);
  }
}

}  // namespace

void require_spread_survives_float32(std::span<const double> values, const Shape& shape,
                                     const std::string& what) {
  const std::int64_t count = std::ssize(values);
  // Below float32's normal range, values are as good as zero.
  check({values, 0, count, 1}, std::numeric_limits<float>::min(), what);
  const auto is_large = [](double value) { return std::abs(value) >= kLeastOffset; };
  if (shape.size() < 2 || std::ranges::none_of(values, is_large)) return;

  const auto check_lines = [&](std::int64_t lines, bool are_rows) {
    const std::int64_t length = count / lines;
    if (length < kLeastLength && lines > kMostShortLines) return;
    for (std::int64_t i = 0; i < lines; ++i) {
      check(are_rows ? Line{values, i * length, length, 1} : Line{values, i, length, lines},
            kLeastOffset, what);
    }
  };
  check_lines(shape[0], true);
  check_lines(shape[shape.size() - 1], false);
}

}  // namespace reprise::detail
