// Vector norms, and the distances and similarities made from them. A norm of 0 has gradient 0.
#pragma once

#include "reprise/core/tensor.h"

namespace reprise {

struct NormOptions {
  double p = 2;  ///< At least 0, which counts what is not zero. Infinity gives the largest size.
  bool keepdim = false;
};

/// The p-norm of the elements along some axes or, with none given, of all.
Tensor norm(const Tensor& x, const Dims& dims = {}, const NormOptions& options = {});

struct NormalizeOptions {
  double p = 2;
  int dim = 1;
  double eps = 1e-12;
};

/// x / max(norm, eps) along an axis.
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

struct CosineOptions {
  int dim = 1;
  double eps = 1e-8;  ///< The least norm.
};

/// The cosine of the angle between a and b along an axis. They broadcast.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, const CosineOptions& options = {});

/// The distance of each row of a [..., m, width] from each of b [..., n, width], as [..., m, n].
/// As in PyTorch, p = 2 takes a matrix product if either has over 25 rows, and then equal rows are
/// up to 0.001 of their norm apart. Otherwise it holds all m * n * width differences.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);

}  // namespace reprise
