// Sort, argsort and top-k along one axis. Sorting is stable, and counts NaN as the largest value.
#pragma once

#include <cstdint>

#include "reprise/core/ops/reduce.h"
#include "reprise/core/tensor.h"

namespace reprise {

struct SortOptions {
  int dim = -1;
  bool descending = false;
};

ValuesAndIndices sort(const Tensor& x, const SortOptions& options = {});
Tensor argsort(const Tensor& x, const SortOptions& options = {});

struct TopkOptions {
  int dim = -1;
  bool largest = true;
};

/// The k largest or smallest along an axis, best first.
ValuesAndIndices topk(const Tensor& x, std::int64_t k, const TopkOptions& options = {});

}  // namespace reprise
