// The fallback GEMM, by Eigen, for processors without a Highway target.
//
// Eigen is compiled here once, for the baseline. Built for several instruction sets in one program,
// its templates would share weak symbols and crash.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "cpu/gemm/gemm_block.h"
#include "reprise/kernels/detail/math.h"

namespace reprise::detail::cpu {
namespace {

template <int kOrder>
using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>;

template <class Function>
void with_map(const Matrix& matrix, std::int64_t rows, std::int64_t columns, Function function) {
  using Stride = Eigen::OuterStride<>;
  if (matrix.column_stride == 1) {
    function(Eigen::Map<const Dense<Eigen::RowMajor>, 0, Stride>(matrix.data, rows, columns,
                                                                 Stride(matrix.row_stride)));
  } else {
    function(Eigen::Map<const Dense<Eigen::ColMajor>, 0, Stride>(matrix.data, rows, columns,
                                                                 Stride(matrix.column_stride)));
  }
}

}  // namespace

void multiply_with_eigen(const GemmBlock& block) {
  Eigen::Map<Dense<Eigen::RowMajor>, 0, Eigen::OuterStride<>> c(
      block.c, block.m, block.n, Eigen::OuterStride<>(block.c_stride));
  with_map(block.a, block.m, block.k, [&](const auto& a) {
    with_map(block.b, block.k, block.n, [&](const auto& b) { c.noalias() = a * b; });
  });
  if (block.bias != nullptr)
    c.rowwise() += Eigen::Map<const Eigen::RowVectorXf>(block.bias, block.n);
  if (block.relu) c = c.unaryExpr([](float x) { return math::at_least(x, 0); });
}

}  // namespace reprise::detail::cpu
