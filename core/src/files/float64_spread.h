// Detects a harmful loss of precision when a float64 array is loaded as float32.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "reprise/kernels/dims.h"

namespace reprise::detail {

/// Watches a float64 array go by. It throws if float32 would lose what tells the values apart, as
/// with time stamps or ids, in the whole array or in one row or column of it.
class Float64Spread {
 public:
  /// The array is not empty. `what` names the file and the tensor.
  Float64Spread(const Shape& shape, std::string what);
  ~Float64Spread();

  /// The next values, in row-major order.
  void add(std::span<const double> values);
  void finish();

 private:
  struct Line;

  std::string what_;
  std::vector<Line> lines_;  // The whole array, the current row, and each column that is watched.
  std::int64_t row_length_ = 0;  // 0 if rows are not watched.
  std::int64_t in_row_ = 0;
  std::size_t column_ = 0;
};

}  // namespace reprise::detail
