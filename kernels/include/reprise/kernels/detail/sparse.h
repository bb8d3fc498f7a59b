// Products of a sparse matrix and dense ones: SpMM, in CSR or COO form, and SDDMM. Operands are
// contiguous: float32 values and int32 indices. The indices were checked when the matrix was built.
// An entry may occur more than once, a row may hold any share of the entries, and any size may be
// 0. An entry that is zero may be skipped, as one that is not stored is, even opposite an infinity
// or a NaN.
#pragma once

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// The cost of a product that reads a row of the float32 matrix x for each entry.
inline Cost gathering_cost(std::int64_t entries, const View& x, std::int64_t other_bytes) {
  const std::int64_t gathered = entries * x.shape[1] * std::int64_t{sizeof(float)};
  return {.flops = 2 * entries * x.shape[1],
          .bytes = other_bytes + gathered,
          .repeated_bytes = gathered > x.bytes() ? gathered - x.bytes() : 0};
}

/// y = activation(A x + bias), row by row, for A in CSR form.
struct Spmm {
  static constexpr const char* kName = "spmm";
  Out y;       ///< [rows, width]
  In offsets;  ///< [rows + 1]
  In columns;  ///< [entries], ascending within a row.
  In values;   ///< [entries]
  In order;    ///< Optional [entries]: entry e has values[order[e]]. So a transpose needs no copy.
  In x;        ///< [columns, width]
  In bias;     ///< Optional [width].
  Activation activation = Activation::none;
  /// Optional [rows]: an order in which to take the rows, which changes no result. It puts rows of
  /// equal length together, so that a CPU predicts where each one ends.
  In schedule;
  bool may_repeat = true;  ///< False only if no entry occurs twice.
  REPRISE_FIELDS(y, offsets, columns, values, order, x, bias, activation, schedule, may_repeat)

  Cost cost() const {
    return gathering_cost(columns.numel(), x, bytes_of(y, offsets, columns, values, order, bias));
  }
};

/// y = A x + bias, entry by entry in any order: y[rows[e]] += values[e] * x[columns[e]].
struct ScatterSpmm {
  static constexpr const char* kName = "scatter_spmm";
  Out y;
  In rows, columns, values;  ///< [entries]
  In x;
  In bias;  ///< Optional [width].
  REPRISE_FIELDS(y, rows, columns, values, x, bias)

  Cost cost() const {
    return gathering_cost(columns.numel(), x, bytes_of(y, rows, columns, values, bias));
  }
};

/// values[e] = dot(a[rows[e]], b[columns[e]]): the product a b^T at the stored entries alone. With
/// several heads, each equal part of the width gives a product of its own.
struct Sddmm {
  static constexpr const char* kName = "sddmm";
  Out values;  ///< [entries] or [entries, heads]. Entries beyond the last offset are padding, and
               ///< 0.
  In offsets, rows, columns;  ///< The pattern, in CSR form and with each entry's row.
  In a;                       ///< [rows, width]
  In b;                       ///< [columns, width]
  bool may_repeat = true;     ///< False only with one head, no padding, and no entry twice.
  REPRISE_FIELDS(values, offsets, rows, columns, a, b, may_repeat)

  std::int64_t heads() const { return values.shape.size() > 1 ? values.shape[1] : 1; }
  Cost cost() const {
    return gathering_cost(values.shape[0], b, bytes_of(values, rows, columns, a));
  }
};

Prepared prepare(const Spmm& kernel, CpuStream& stream);
Prepared prepare(const Spmm& kernel, CudaStream& stream);
void run(const Spmm& kernel, CpuStream& stream);
void run(const Spmm& kernel, CudaStream& stream);
Prepared prepare(const ScatterSpmm& kernel, CudaStream& stream);
void run(const ScatterSpmm& kernel, CpuStream& stream);
void run(const ScatterSpmm& kernel, CudaStream& stream);
Prepared prepare(const Sddmm& kernel, CudaStream& stream);
void run(const Sddmm& kernel, CpuStream& stream);
void run(const Sddmm& kernel, CudaStream& stream);

}  // namespace reprise::detail
