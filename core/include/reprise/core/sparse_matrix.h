// Sparse matrices in CSR form, and their products with dense matrices (SpMM).
#pragma once

#include <cstdint>
#include <span>

#include "reprise/core/random.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/fields.h"

namespace reprise {
namespace detail {

/// Where a sparse matrix has entries, as int32 tensors. Entries are sorted by row, then column.
struct SparsePattern {
  Shape shape;
  Tensor offsets, rows, columns;
  /// The transpose in CSR form, for gradients. Its entry e is entry `transposed_order[e]` here.
  Tensor transposed_offsets, transposed_columns, transposed_order;
  Tensor schedule, transposed_schedule;  ///< The order in which to take the rows.
  bool may_repeat = true;                ///< False only if no entry occurs twice.
  REPRISE_FIELDS(shape, offsets, rows, columns, transposed_offsets, transposed_columns,
                 transposed_order, schedule, transposed_schedule, may_repeat)
};

struct SortedEntries {
  SparsePattern pattern;
  Tensor order;  ///< Entry e of the pattern was given at place `order[e]`.
};

/// Sorts entries by row, then column, on the CPU. The indices must be in range.
SortedEntries sort_entries(const Shape& shape, std::span<const std::int32_t> rows,
                           std::span<const std::int32_t> columns);

}  // namespace detail

/// A float32 matrix in compressed sparse row (CSR) form, with fewer than 2^31 entries.
///
/// Entries are kept sorted by row, then column. One that is given twice stays twice, and the two
/// add up. Building a matrix checks its indices on the host; do it outside a compiled step, and use
/// `with_values` inside. Gradients flow to the values. Products may skip a stored zero, as they do
/// any other.
class SparseMatrix {
 public:
  SparseMatrix() = default;

  /// From one row, column and value for each entry, in any order.
  static SparseMatrix from_coo(const Tensor& rows, const Tensor& columns, const Tensor& values,
                               const Shape& shape);
  /// Row r has the entries from `offsets[r]` up to `offsets[r + 1]`.
  static SparseMatrix from_csr(const Tensor& offsets, const Tensor& columns, const Tensor& values,
                               const Shape& shape);
  /// The elements of a matrix that are not zero.
  static SparseMatrix from_dense(const Tensor& dense);

  bool defined() const { return values_.defined(); }
  const Shape& shape() const { return pattern_.shape; }
  /// The number of stored entries.
  std::int64_t nnz() const { return values_.numel(); }
  Device device() const { return values_.device(); }
  // Do not write to the index tensors: they were checked once.
  const Tensor& row_offsets() const { return pattern_.offsets; }
  const Tensor& row_indices() const { return pattern_.rows; }
  const Tensor& column_indices() const { return pattern_.columns; }
  const Tensor& values() const { return values_; }

  /// The same entries with other values. The pattern is shared, not copied.
  SparseMatrix with_values(const Tensor& values) const;
  SparseMatrix to(Device device) const;
  Tensor to_dense() const;

  REPRISE_FIELDS(pattern_, values_)

 private:
  friend struct detail::TensorAccess;

  SparseMatrix(detail::SparsePattern pattern, const Tensor& values);

  detail::SparsePattern pattern_;
  Tensor values_;
};

enum class SparseAlgorithm : std::uint8_t {
  csr,      ///< Each row gathers its entries.
  scatter,  ///< Each entry adds to its row. On a GPU by atomics, so the last bits vary.
};

struct SparseMatmulOptions {
  Tensor bias = {};  ///< Added to each row of the product.
  Activation activation = Activation::none;
  SparseAlgorithm algorithm = SparseAlgorithm::csr;
};

/// activation(a x + bias), for a dense matrix x.
Tensor matmul(const SparseMatrix& a, const Tensor& x, const SparseMatmulOptions& options = {});

/// activation(x weight^T + bias). It copies the weight unless that is transposed in memory.
Tensor linear(const SparseMatrix& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

/// The rows (dim 0) or columns (dim 1) that a vector names, in its order. It builds a new matrix,
/// so it belongs outside a compiled step.
SparseMatrix index_select(const SparseMatrix& x, int dim, const Tensor& index);

/// Dropout on the stored entries: dropping a zero would change nothing.
SparseMatrix dropout(const SparseMatrix& x, double p, const DropoutOptions& options = {});

}  // namespace reprise
