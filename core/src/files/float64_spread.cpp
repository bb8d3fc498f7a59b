// Heuristics for loss of precision. Rounding to float32 is ordinary while it is small beside the
// differences between the values. Three signs say that it is not: the error is a visible part of
// their range; successive values become equal, as in a long run of time stamps; or distinct whole
// numbers do, as with ids in any order.
#include "files/float64_spread.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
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
/// Each column that is watched takes 80 bytes, which a wide and flat array would feel.
constexpr std::int64_t kMostColumns = 1 << 18;
/// Float32 holds every smaller whole number exactly.
constexpr double kLeastMergingId = 0x1p24;
constexpr std::size_t kWhole = 0, kRow = 1, kFirstColumn = 2;

double rounded(double value) { return static_cast<float>(value); }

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

bool merges_ids(std::vector<double>& ids) {
  std::ranges::sort(ids);
  Merges merges;
  for (const double id : ids) merges.add(id);
  return merges.exceed(kMostMergedIds);
}

}  // namespace

/// What is known so far of a row, a column or the whole array.
struct Float64Spread::Line {
  void add(double value) {
    if (!(std::abs(value) < 1e19)) return;  // Gaps and no-data values are no part of the spread.
    low = std::min(low, value);
    high = std::max(high, value);
    error = std::max(error, std::abs(value - rounded(value)));
    neighbours.add(value);
    if (!all_whole) return;
    all_whole = value == std::trunc(value);
    if (all_whole && std::abs(value) >= kLeastMergingId) large_ids.push_back(value);
  }

  void check(double least_size, const std::string& what) {
    const double size = std::max(-low, high);
    if (error == 0 || size < least_size || high - low <= kNoise * size) return;
    if (error > kMostErrorOfRange * (high - low) || neighbours.exceed(kMostMergedNeighbours) ||
        (all_whole && merges_ids(large_ids))) {
      fail(
          "{} holds float64 values from {} to {}, which float32 would move by up to {:.3g} and no "
          "longer tell apart. Save ids and time stamps as int64, or subtract an offset first. To "
          "accept the rounding, save them as float32.",
          what, low, high, error);
    }
  }

  double low = std::numeric_limits<double>::infinity(), high = -low, error = 0;
  bool all_whole = true;
  Merges neighbours;
  std::vector<double> large_ids;
};

Float64Spread::Float64Spread(const Shape& shape, std::string what)
    : what_(std::move(what)), lines_(kFirstColumn) {
  if (shape.size() < 2) return;
  const auto is_watched = [count = shape.product()](std::int64_t lines) {
    return count / lines >= kLeastLength || lines <= kMostShortLines;
  };
  if (is_watched(shape[0])) row_length_ = shape.product() / shape[0];
  const std::int64_t columns = shape[shape.size() - 1];
  if (is_watched(columns) && columns <= kMostColumns) lines_.resize(kFirstColumn + columns);
}

Float64Spread::~Float64Spread() = default;

void Float64Spread::add(std::span<const double> values) {
  const std::span columns = std::span(lines_).subspan(kFirstColumn);
  for (const double value : values) {
    lines_[kWhole].add(value);
    if (!columns.empty()) {
      columns[column_].add(value);
      if (++column_ == columns.size()) column_ = 0;
    }
    if (row_length_ == 0) continue;
    lines_[kRow].add(value);
    if (++in_row_ < row_length_) continue;
    std::exchange(lines_[kRow], {}).check(kLeastOffset, what_);
    in_row_ = 0;
  }
}

void Float64Spread::finish() {
  // Below float32's normal range, values are as good as zero.
  lines_[kWhole].check(std::numeric_limits<float>::min(), what_);
  for (Line& column : std::span(lines_).subspan(kFirstColumn)) column.check(kLeastOffset, what_);
}

}  // namespace reprise::detail
