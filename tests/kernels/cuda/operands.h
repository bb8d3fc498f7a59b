// CPU operands for the kernels under test.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <vector>

#include "gpu_launch.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/activation.h"
#include "reprise/kernels/settings.h"

namespace reprise::test {

/// From -4 to 4. TF32 keeps them and their sums are exact in any order, so results must be equal.
Tensor small_integers(const Shape& shape, DType dtype = DType::float32);

/// A copy of x that starts one element beyond an aligned address.
Tensor misaligned(const Tensor& x);

/// Makes float operands.
using Maker = Tensor (*)(const Shape&);
Tensor exact_values(const Shape& shape);
Tensor inexact_values(const Shape& shape);

struct GemmCase {
  std::int64_t m = 1, n = 1, k = 1;
  std::int64_t batch = 1;
  bool transposed_a = false, transposed_b = false;
  bool shared_b = false;  ///< One b for the whole batch.
  bool bias = false;
  Activation activation = Activation::none;
  bool misaligned = false;
  std::int64_t padding = 0;  ///< Between the lines of a and of b.
  Precision precision = Precision::fp32;
  Maker values = exact_values;
};

std::ostream& operator<<(std::ostream& out, const GemmCase& problem);
GpuLaunch gemm_launch(const GemmCase& problem);

/// A sparse pattern as int32 tensors.
struct Pattern {
  /// Row r has `lengths[r]` entries in random columns, which repeat only if they must.
  Pattern(const std::vector<int>& lengths, int width);

  std::int64_t row_count, column_count, entries;
  bool repeats;
  Tensor offsets, rows, columns;
};

/// Row lengths that fall off as 1 / rank from `longest`, in no order, with some rows empty.
std::vector<int> power_law(int rows, int longest);

struct SparseCase {
  std::int64_t width = 1;
  bool bias = false;
  Activation activation = Activation::none;
  bool reordered = false;  ///< The values are reached through `order`.
  bool misaligned = false;
  Maker values = exact_values;
};

GpuLaunch spmm_launch(const Pattern& pattern, const SparseCase& problem);
GpuLaunch scatter_spmm_launch(const Pattern& pattern, const SparseCase& problem);
GpuLaunch sddmm_launch(const Pattern& pattern, const SparseCase& problem);

}  // namespace reprise::test
