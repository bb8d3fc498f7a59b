// Batched GEMM, with a fused bias and activation.
#pragma once

#include <vector>

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

/// c = activation(a b + bias), for each matrix of a batch. Sums are float32, and so are c and the
/// bias. a and b may be bfloat16.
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
  REPRISE_FIELDS(c, a, b, bias, activation, precision)

  Cost cost() const {
    return {.flops = 2 * c.numel() * a.shape[2], .bytes = bytes_of(c, a, b, bias)};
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

}  // namespace reprise::detail
