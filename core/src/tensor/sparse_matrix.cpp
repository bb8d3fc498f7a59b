// Builds CSR matrices and their transposes, by counting sort of the entries.
#include "reprise/core/sparse_matrix.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/walk.h"

namespace reprise {
namespace {

using detail::fail;
using Indices = std::vector<std::int32_t>;

constexpr std::int64_t kMaxSize = std::numeric_limits<std::int32_t>::max() - 1;

void check_shape(const char* op, const Shape& shape) {
  const auto fits = [](std::int64_t size) { return size >= 0 && size <= kMaxSize; };
  if (shape.size() != 2 || !std::all_of(shape.begin(), shape.end(), fits)) {
    fail("{}: {} is not the shape of a sparse matrix: two sizes from 0 to {}.", op, shape,
         kMaxSize);
  }
}

/// A stable counting sort.
struct Grouping {
  Indices offsets;  ///< Where each key's group begins.
  Indices order;

  /// Sorts the items in `sequence` by their keys.
  Grouping(std::span<const std::int32_t> keys, std::int64_t key_count, const Indices& sequence)
      : offsets(key_count + 1), order(keys.size()) {
    for (const std::int32_t key : keys) ++offsets[key + 1];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    Indices next = offsets;
    for (const std::int32_t item : sequence) order[next[keys[item]]++] = item;
  }
};

Indices reordered(std::span<const std::int32_t> values, const Indices& order) {
  Indices result(order.size());
  std::transform(order.begin(), order.end(), result.begin(),
                 [&](std::int32_t i) { return values[i]; });
  return result;
}

/// Rows by length, within windows small enough to keep the results' memory together.
Indices schedule_for(const Indices& offsets) {
  constexpr std::int32_t kWindow = 256;
  constexpr std::int32_t kLengths = 64;  // In a longer row, a mispredicted end costs little.
  Indices rows(offsets.size() - 1);
  std::iota(rows.begin(), rows.end(), 0);
  Indices keys(rows.size());
  for (const std::int32_t row : rows) {
    keys[row] = row / kWindow * kLengths + std::min(offsets[row + 1] - offsets[row], kLengths - 1);
  }
  return Grouping(keys, detail::ceil_div(std::ssize(rows), kWindow) * kLengths, rows).order;
}

bool has_repeats(const Indices& sorted_rows, const Indices& sorted_columns) {
  for (std::size_t i = 1; i < sorted_rows.size(); ++i) {
    if (sorted_rows[i] == sorted_rows[i - 1] && sorted_columns[i] == sorted_columns[i - 1]) {
      return true;
    }
  }
  return false;
}

SparseMatrix from_entries(const char* op, const Shape& shape, const Indices& rows,
                          const Indices& columns, const Tensor& values) {
  detail::require_float(op, values, "the values");
  if (rows.size() != columns.size() || values.shape() != Shape{columns.size()}) {
    fail(
        "{}: there are {} rows, {} columns and values of shape {}, but each entry needs one of "
        "each.",
        op, rows.size(), columns.size(), values.shape());
  }
  detail::SortedEntries sorted = detail::sort_entries(shape, rows, columns);
  detail::move_fields(sorted.pattern, values.device());
  return detail::TensorAccess::make(std::move(sorted.pattern),
                                    index_select(values, 0, sorted.order.to(values.device())));
}

}  // namespace

detail::SortedEntries detail::sort_entries(const Shape& shape, std::span<const std::int32_t> rows,
                                           std::span<const std::int32_t> columns) {
  Indices identity(rows.size());
  std::iota(identity.begin(), identity.end(), 0);
  const Grouping by_row(rows, shape[0], Grouping(columns, shape[1], identity).order);
  const Indices sorted_rows = reordered(rows, by_row.order);
  const Indices sorted_columns = reordered(columns, by_row.order);
  const Grouping by_column(sorted_columns, shape[1], identity);
  return {.pattern = {.shape = shape,
                      .offsets = tensor(by_row.offsets),
                      .rows = tensor(sorted_rows),
                      .columns = tensor(sorted_columns),
                      .transposed_offsets = tensor(by_column.offsets),
                      .transposed_columns = tensor(reordered(sorted_rows, by_column.order)),
                      .transposed_order = tensor(by_column.order),
                      .schedule = tensor(schedule_for(by_row.offsets)),
                      .transposed_schedule = tensor(schedule_for(by_column.offsets)),
                      .may_repeat = has_repeats(sorted_rows, sorted_columns)},
          .order = tensor(by_row.order)};
}

SparseMatrix::SparseMatrix(detail::SparsePattern pattern, const Tensor& values)
    : pattern_(std::move(pattern)), values_(values) {
  detail::require_defined("SparseMatrix", pattern_.columns, "the matrix");
  detail::require_float("SparseMatrix", values, "the values");
  detail::require_shape("SparseMatrix", values, pattern_.columns.shape(), "the values");
  if (values.device() != pattern_.columns.device()) {
    fail("SparseMatrix: the values are on {}, but the matrix is on {}. Move one with to().",
         values.device(), pattern_.columns.device());
  }
}

SparseMatrix SparseMatrix::from_coo(const Tensor& rows, const Tensor& columns, const Tensor& values,
                                    const Shape& shape) {
  constexpr const char* kOp = "SparseMatrix::from_coo";
  check_shape(kOp, shape);
  const Indices row_list = detail::checked_indices(kOp, rows, shape[0], "the row");
  return from_entries(kOp, shape, row_list,
                      detail::checked_indices(kOp, columns, shape[1], "the column"), values);
}

SparseMatrix SparseMatrix::from_csr(const Tensor& offsets, const Tensor& columns,
                                    const Tensor& values, const Shape& shape) {
  constexpr const char* kOp = "SparseMatrix::from_csr";
  check_shape(kOp, shape);
  detail::require_shape(kOp, offsets, shape[0] + 1, "the offsets");
  const Indices column_list = detail::checked_indices(kOp, columns, shape[1], "the column");
  const Indices starts = detail::checked_indices(kOp, offsets, columns.numel() + 1, "the offset");
  if (starts.front() != 0 || starts.back() != columns.numel()) {
    fail("{}: the offsets run from {} to {}, but must run from 0 to the {} entries.", kOp,
         starts.front(), starts.back(), columns.numel());
  }
  Indices rows(column_list.size());
  for (std::int32_t row = 0; row < shape[0]; ++row) {
    if (starts[row] > starts[row + 1]) {
      fail("{}: the offsets fall from {} to {} at row {}, but must never decrease.", kOp,
           starts[row], starts[row + 1], row);
    }
    std::fill(rows.begin() + starts[row], rows.begin() + starts[row + 1], row);
  }
  return from_entries(kOp, shape, rows, column_list, values);
}

SparseMatrix SparseMatrix::from_dense(const Tensor& dense) {
  constexpr const char* kOp = "SparseMatrix::from_dense";
  detail::require_float(kOp, dense, "the matrix");
  check_shape(kOp, dense.shape());
  detail::refuse_in_compiled_step(kOp);
  const Tensor host = contiguous(dense.detach().to(Device::cpu()));
  const std::span<const float> elements = host.span<const float>();
  Indices rows;
  Indices columns;
  std::vector<std::int64_t> places;
  for (std::int64_t i = 0, width = dense.size(1); i < dense.numel(); ++i) {
    if (elements[i] == 0) continue;
    if (std::ssize(places) == kMaxSize)
      fail("{}: more than {} elements are not zero.", kOp, kMaxSize);
    rows.push_back(static_cast<std::int32_t>(i / width));
    columns.push_back(static_cast<std::int32_t>(i % width));
    places.push_back(i);
  }
  return from_entries(kOp, dense.shape(), rows, columns,
                      index_select(flatten(dense), 0, tensor(places, dense.device())));
}

SparseMatrix SparseMatrix::with_values(const Tensor& values) const { return {pattern_, values}; }

SparseMatrix SparseMatrix::to(Device device) const {
  SparseMatrix moved = *this;
  detail::move_fields(moved, device);
  return moved;
}

Tensor SparseMatrix::to_dense() const {
  detail::require_defined("SparseMatrix::to_dense", values_, "the matrix");
  const Tensor places = pattern_.rows.to(DType::int64) * shape()[1] + pattern_.columns;
  return reshape(scatter(values_, 0, places, shape().product()), shape());
}

SparseMatrix index_select(const SparseMatrix& x, int dim, const Tensor& index) {
  constexpr const char* kOp = "index_select";
  detail::require_defined(kOp, x.values(), "the sparse matrix");
  const int axis = detail::to_axis(kOp, dim, x.shape());
  detail::require_shape(kOp, index, index.numel(), "the index");
  const Indices chosen = detail::checked_indices(kOp, index, x.shape()[axis], "the index");

  // Columns are chosen as rows of the transpose.
  const detail::SparsePattern& pattern = detail::TensorAccess::pattern(x);
  const auto offsets =
      (axis == 0 ? pattern.offsets : pattern.transposed_offsets).to_vector<std::int32_t>();
  const auto others =
      (axis == 0 ? pattern.columns : pattern.transposed_columns).to_vector<std::int32_t>();
  Indices places, entries;
  for (std::int32_t place = 0; place < std::ssize(chosen); ++place) {
    for (std::int32_t entry = offsets[chosen[place]]; entry < offsets[chosen[place] + 1]; ++entry) {
      if (std::ssize(entries) == kMaxSize)
        fail("{}: the result has over {} entries.", kOp, kMaxSize);
      places.push_back(place);
      entries.push_back(entry);
    }
  }
  const Tensor values =
      axis == 0 ? x.values() : index_select(x.values(), 0, pattern.transposed_order);
  const Tensor kept = index_select(values, 0, tensor(entries, x.device()));
  Shape shape = x.shape();
  shape[axis] = index.numel();
  return axis == 0 ? from_entries(kOp, shape, places, reordered(others, entries), kept)
                   : from_entries(kOp, shape, reordered(others, entries), places, kept);
}

}  // namespace reprise
