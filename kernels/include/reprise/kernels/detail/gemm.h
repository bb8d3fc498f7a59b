// Batched GEMM, with a fused bias and activation.
#pragma once

#include <vector>

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"
#include "reprise/kernels/detail/reduce.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

/// Which operands of a product a GPU rounds to bfloat16, whichever kernel then runs. They leave no
/// gaps.
enum class RoundedOperands : std::uint8_t { none, factors, all };

/// c = activation(a b + bias), for each matrix of a batch. Sums are float32. a and b may be
/// bfloat16, and on a GPU c and the bias too.
///
/// Each of a and b is row-major (its last stride is 1, and the one before at least the row's
/// length) or else column-major likewise. Its batch stride is free and may be 0. Any size may be 0.
struct Gemm {
  static constexpr const char* kName = "gemm";
  Out c;    ///< Contiguous [batch, m, n].
  In a;     ///< [batch, m, k]
  In b;     ///< [batch, k, n]
  In bias;  ///< Optional; contiguous [n].
  Activation activation = Activation::none;
  Precision precision = Precision::fp32;
  RoundedOperands rounded = RoundedOperands::none;
  /// Optional, for a GPU and one matrix a, whose transpose is contiguous: the sum of each of its m
  /// rows. Where c is a weight's gradient, that is the bias's.
  Out row_sums;
  REPRISE_FIELDS(c, a, b, bias, activation, precision, rounded, row_sums)

  std::int64_t numel() const { return a.numel() + b.numel() + c.numel(); }
  Narrowables narrowable() const {
    constexpr Rounding kByCopy = Rounding::by_copy;
    if (rounded == RoundedOperands::none) return {};
    if (rounded == RoundedOperands::factors) return {{&a, kByCopy}, {&b, kByCopy}};
    return {{&c, kByCopy}, {&a, kByCopy}, {&b, kByCopy}, {&bias, kByCopy}};
  }
  /// The row sums as a launch of their own.
  Sum sum_of_rows() const {
    In terms = a;
    terms.shape = {1, a.shape[2], a.shape[1]};
    terms.strides = contiguous_strides(terms.shape);
    return {row_sums, terms};
  }
  Cost cost() const {
    return {.flops = 2 * c.numel() * a.shape[2],
            .bytes = bytes_of(c, a, b, bias, row_sums) + bytes_of_copies(narrowable())};
  }
  std::vector<const In*> weights() const { return {&b}; }
};

/// Whether an operand of `Gemm` is row-major. If not, it is column-major.
inline bool is_row_major(const View& matrices) {
  return matrices.strides[2] == 1 && matrices.strides[1] >= matrices.shape[2];
}

Prepared prepare(const Gemm& kernel, CpuStream& stream);
Prepared prepare(const Gemm& kernel, CudaStream& stream);
void pack(const Gemm& kernel, float* to);
void run(const Gemm& kernel, CpuStream& stream);
void run(const Gemm& kernel, CudaStream& stream);

namespace cuda {
/// Whether the chosen kernel only follows its product by `sum_of_rows`. It then also serves the
/// same product without `row_sums`.
bool sums_rows_apart(const Prepared& gemm);
}  // namespace cuda

}  // namespace reprise::detail
