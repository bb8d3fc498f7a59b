// NumPy and SciPy objects, recognised in a parsed pickle.
#pragma once

#include <cstdint>
#include <vector>

#include "reprise/core/detail/pickle.h"

namespace reprise::detail {

/// The elements of a matrix that are not zero, row by row. Its indices have been checked.
struct PickledMatrix {
  std::int64_t rows() const { return std::ssize(offsets) - 1; }

  std::int64_t width = 0;
  std::vector<std::int64_t> offsets = {0};
  std::vector<std::int32_t> columns = {};
  std::vector<float> values = {};
};

/// From a scipy.sparse CSR matrix or a NumPy array of two axes, with finite elements.
PickledMatrix to_matrix(const Pickle& pickle, const PickleValue& value);

/// From a Python or NumPy integer.
std::int64_t to_integer(const Pickle& pickle, const PickleValue& value);

}  // namespace reprise::detail
