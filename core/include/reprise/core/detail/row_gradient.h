// The gradient of a table of which few rows were looked up, as those rows alone. A leaf
// keeps it so until something needs the whole table's, which the built-in optimizers do not.
#pragma once

#include <cstdint>
#include <memory>

#include "reprise/core/autograd.h"

namespace reprise::detail {

struct TableRows {
  /// The whole table's gradient.
  Tensor expanded(const Tensor& values) const;

  Tensor ids;  ///< Sorted int64s, one for each row of the values. An id's later rows are zeros.
  Shape table;
};

/// In a gradient function: whether an input is a leaf that can take its gradient as rows.
bool takes_rows(const InputGradients& dx, std::size_t input);
void set_rows(InputGradients& dx, std::size_t input, const Tensor& values, TableRows rows);

}  // namespace reprise::detail
