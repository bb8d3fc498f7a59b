// Ops on sparse matrices: the sparse-dense product (SpMM), whose gradient for the values is a
// sampled dense-dense product (SDDMM).
#include "reprise/kernels/detail/sparse.h"

#include <memory>
#include <utility>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/sparse_matrix.h"

namespace reprise {
namespace {

using detail::plain;
using detail::SparsePattern;

/// A sparse matrix with a way to multiply by it. Nothing here has a gradient.
struct Multiplier {
  const char* op;
  const SparsePattern& pattern;
  const Tensor& values;
  SparseAlgorithm algorithm;

  Tensor result(std::int64_t rows, const Tensor& x) const {
    return detail::allocate(op, {rows, x.size(1)}, DType::float32, x.device());
  }

  Tensor times(const Tensor& x, const Tensor& bias, Activation activation) const {
    Tensor y = result(pattern.shape[0], x);
    if (algorithm == SparseAlgorithm::scatter) {
      launch(op, detail::ScatterSpmm{y, pattern.rows, pattern.columns, values, x, bias});
      return detail::activate(y, activation);
    }
    launch(op, detail::Spmm{.y = y,
                            .offsets = pattern.offsets,
                            .columns = pattern.columns,
                            .values = values,
                            .x = x,
                            .bias = bias,
                            .activation = activation,
                            .schedule = pattern.schedule,
                            .may_repeat = pattern.may_repeat});
    return y;
  }

  Tensor transposed_times(const Tensor& x) const {
    Tensor y = result(pattern.shape[1], x);
    if (algorithm == SparseAlgorithm::scatter) {
      launch(op, detail::ScatterSpmm{y, pattern.columns, pattern.rows, values, x});
    } else {
      launch(op, detail::Spmm{.y = y,
                              .offsets = pattern.transposed_offsets,
                              .columns = pattern.transposed_columns,
                              .values = values,
                              .order = pattern.transposed_order,
                              .x = x,
                              .schedule = pattern.transposed_schedule,
                              .may_repeat = pattern.may_repeat});
    }
    return y;
  }

  /// a b^T at the stored entries.
  Tensor sample(const Tensor& a, const Tensor& b) const {
    Tensor y = detail::allocate(op, values.shape(), DType::float32, a.device());
    launch(op, detail::Sddmm{y, pattern.offsets, pattern.rows, pattern.columns, a, b,
                             pattern.may_repeat});
    return y;
  }
};

Tensor product(const char* op, const SparseMatrix& a, const Tensor& input,
               const SparseMatmulOptions& options) {
  const SparsePattern& pattern = detail::TensorAccess::pattern(a);
  Tensor entries = plain(a.values());
  const Tensor x = plain(input);
  Tensor y = Multiplier{op, pattern, entries, options.algorithm}.times(x, plain(options.bias),
                                                                       options.activation);
  // For y = A x: dA = dy x^T at A's entries, dx = A^T dy, and the bias sums dy over its rows.
  auto gradient = [op, kept = std::make_shared<const SparsePattern>(pattern),
                   values = std::move(entries), algorithm = options.algorithm,
                   saved = a.values().requires_grad() ? x : Tensor(),
                   fused = detail::FusedActivation(options.activation, y)](const Tensor& dy,
                                                                           InputGradients& dx) {
    const Multiplier matrix{op, *kept, values, algorithm};
    const Tensor dz = contiguous(fused.backward(matrix.op, dy));
    dx[2] = dz;
    if (is_grad_enabled()) {
      const Tensor by_entry = index_select(dz, 0, kept->rows);
      if (dx.wanted(0)) {
        dx[0] =
            sum(by_entry * index_select(detail::attached_input(dx, 1, saved), 0, kept->columns), 1);
      }
      const Tensor terms = by_entry * unsqueeze(detail::attached_input(dx, 0, values), 1);
      if (dx.wanted(1)) dx[1] = scatter(terms, 0, kept->columns, kept->shape[1]);
      return;
    }
    if (dx.wanted(0)) dx[0] = matrix.sample(dz, saved);
    if (dx.wanted(1)) dx[1] = matrix.transposed_times(dz);
  };
  return with_differentiable_gradient(op, std::move(y), {a.values(), input, options.bias},
                                      std::move(gradient));
}

}  // namespace

Tensor matmul(const SparseMatrix& a, const Tensor& x, const SparseMatmulOptions& options) {
  detail::require_defined("matmul", a.values(), "the sparse matrix");
  if (detail::is_bf16(x)) return matmul(a, x.to(DType::float32), options);
  detail::require_float("matmul", x, "the dense matrix");
  if (x.rank() != 2 || x.size(0) != a.shape()[1]) {
    detail::fail("matmul: cannot multiply sparse {} by {}: that must be a matrix of {} rows.",
                 a.shape(), x.shape(), a.shape()[1]);
  }
  if (options.bias.defined()) {
    detail::require_floating("matmul", options.bias, "the bias");
    detail::require_shape("matmul", options.bias, x.size(1), "the bias");
  }
  return product("sparse_matmul", a, x, options);
}

Tensor linear(const SparseMatrix& x, const Tensor& weight, const Tensor& bias,
              Activation activation) {
  detail::require_defined("linear", x.values(), "the input");
  detail::check_linear(x.shape(), weight, bias);
  return product("sparse_linear", x, transpose(detail::without_bf16(weight)),
                 {.bias = bias, .activation = activation});
}

SparseMatrix dropout(const SparseMatrix& x, double p, const DropoutOptions& options) {
  return x.with_values(dropout(x.values(), p, options));
}

}  // namespace reprise
