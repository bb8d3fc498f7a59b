#include "operands.h"

#include <algorithm>
#include <numeric>
#include <ostream>
#include <random>

#include "reprise/core/creation.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/gemm.h"
#include "reprise/kernels/detail/sparse.h"

namespace reprise::test {
namespace {

Tensor shifted_if(bool shift, const Tensor& x) { return shift ? misaligned(x) : x; }

/// [batch, rows, columns], stored as the case asks.
Tensor matrices(const GemmCase& problem, Shape shape, bool transposed) {
  if (transposed) std::swap(shape[1], shape[2]);
  const Shape padded{shape[0], shape[1], shape[2] + problem.padding};
  const Tensor stored =
      slice(shifted_if(problem.misaligned, problem.values(padded)), 2, 0, shape[2]);
  return transposed ? transpose(stored) : stored;
}

}  // namespace

Tensor small_integers(const Shape& shape, DType dtype) { return randint(shape, -4, 5).to(dtype); }
Tensor exact_values(const Shape& shape) { return small_integers(shape); }
Tensor inexact_values(const Shape& shape) { return randn(shape); }

Tensor misaligned(const Tensor& x) {
  Tensor shifted = reshape(slice(empty({x.numel() + 1}, {.dtype = x.dtype()}), 0, 1), x.shape());
  assign(shifted, x);
  return shifted;
}

std::ostream& operator<<(std::ostream& out, const GemmCase& problem) {
  return out << problem.batch << " x " << Shape{problem.m, problem.k}
             << (problem.transposed_a ? "T" : "") << " by " << Shape{problem.k, problem.n}
             << (problem.transposed_b ? "T" : "") << ", padded by " << problem.padding;
}

GpuLaunch gemm_launch(const GemmCase& problem) {
  const auto [batch, m, n, k] = std::tuple(problem.batch, problem.m, problem.n, problem.k);
  const Tensor c = shifted_if(problem.misaligned, zeros({batch, m, n}));
  const Tensor a = matrices(problem, {batch, m, k}, problem.transposed_a);
  const Tensor b = expand(
      matrices(problem, {problem.shared_b ? 1 : batch, k, n}, problem.transposed_b), {batch, k, n});
  const Tensor bias = problem.bias ? shifted_if(problem.misaligned, problem.values({n})) : Tensor();
  return GpuLaunch(detail::Gemm{c, a, b, bias, problem.activation, problem.precision});
}

Pattern::Pattern(const std::vector<int>& lengths, int width)
    : row_count(std::ssize(lengths)),
      column_count(width),
      repeats(std::ranges::any_of(lengths, [&](int length) { return length > width; })) {
  std::mt19937 random(width);
  std::vector<std::int32_t> every_column(width);
  std::iota(every_column.begin(), every_column.end(), 0);
  std::vector<std::int32_t> starts{0}, row_of, column_of;
  for (std::int32_t row = 0; row < row_count; ++row) {
    for (int left = lengths[row]; left > 0; left -= width) {
      std::ranges::sample(every_column, std::back_inserter(column_of), left, random);
    }
    std::sort(column_of.begin() + starts.back(), column_of.end());
    row_of.resize(column_of.size(), row);
    starts.push_back(static_cast<std::int32_t>(column_of.size()));
  }
  entries = starts.back();
  offsets = tensor(starts);
  rows = tensor(row_of);
  columns = tensor(column_of);
}

std::vector<int> power_law(int rows, int longest) {
  std::vector<int> lengths(rows);
  for (int rank = 0; rank < rows; ++rank) lengths[rank] = rank % 7 == 6 ? 0 : longest / (rank + 1);
  std::ranges::shuffle(lengths, std::mt19937(rows));
  return lengths;
}

GpuLaunch spmm_launch(const Pattern& pattern, const SparseCase& problem) {
  const Tensor y = zeros({pattern.row_count, problem.width});
  const Tensor values = problem.values({pattern.entries});
  const Tensor order = problem.reordered ? randperm(pattern.entries).to(DType::int32) : Tensor();
  const Tensor x =
      shifted_if(problem.misaligned, problem.values({pattern.column_count, problem.width}));
  const Tensor bias = problem.bias ? problem.values({problem.width}) : Tensor();
  return GpuLaunch(detail::Spmm{y,
                                pattern.offsets,
                                pattern.columns,
                                values,
                                order,
                                x,
                                bias,
                                problem.activation,
                                {},
                                pattern.repeats});
}

GpuLaunch scatter_spmm_launch(const Pattern& pattern, const SparseCase& problem) {
  const Tensor y = zeros({pattern.row_count, problem.width});
  const Tensor values = problem.values({pattern.entries});
  const Tensor x = problem.values({pattern.column_count, problem.width});
  const Tensor bias = problem.bias ? problem.values({problem.width}) : Tensor();
  return GpuLaunch(detail::ScatterSpmm{y, pattern.rows, pattern.columns, values, x, bias});
}

GpuLaunch sddmm_launch(const Pattern& pattern, const SparseCase& problem) {
  const Tensor values = zeros({pattern.entries});
  const Tensor a = problem.values({pattern.row_count, problem.width});
  const Tensor b =
      shifted_if(problem.misaligned, problem.values({pattern.column_count, problem.width}));
  return GpuLaunch(
      detail::Sddmm{values, pattern.offsets, pattern.rows, pattern.columns, a, b, pattern.repeats});
}

}  // namespace reprise::test
