// Tensors as Eigen matrices and the reverse, without a copy. <reprise/reprise.h> leaves this header
// out, since it needs Eigen's own.
#pragma once

#include <Eigen/Core>
#include <type_traits>
#include <utility>

#include "reprise/core/wrap.h"

namespace reprise {
namespace detail {

template <class T>
using EigenMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace detail

/// A matrix of T, or of const T, with any strides.
template <class T>
using EigenMap = Eigen::Map<
    std::conditional_t<std::is_const_v<T>, const detail::EigenMatrix<std::remove_const_t<T>>,
                       detail::EigenMatrix<T>>,
    Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// A view of a CPU matrix, or of a vector as one column. The tensor's memory must outlive it.
/// Ask for `float` in place of `const float` only if you will write.
template <class T = const float>
  requires Element<std::remove_const_t<T>>
EigenMap<T> eigen_map(const Tensor& x) {
  void* data = detail::lend_memory("eigen_map", x, !std::is_const_v<T>);
  constexpr DType kType = dtype_of<std::remove_const_t<T>>;
  if (x.dtype() != kType || !x.device().is_cpu() || x.rank() < 1 || x.rank() > 2) {
    throw Error("eigen_map: the tensor is " + to_string(x.dtype()) + " " + to_string(x.shape()) +
                " on " + to_string(x.device()) + ", but must be " + to_string(kType) +
                " with one or two axes on cpu. Use to() or reshape() first.");
  }
  const bool is_matrix = x.rank() == 2;
  return {static_cast<T*>(data),
          x.size(0),
          is_matrix ? x.size(1) : 1,
          {x.strides()[0], is_matrix ? x.strides()[1] : 1}};
}

/// A tensor over a matrix, a vector, a block or a map, whose memory must outlive it. A vector type
/// gives one axis. The tensor is read-only if the matrix is.
template <class Matrix>
  requires requires(Matrix& matrix) { matrix.data() + matrix.rowStride(); }
Tensor wrap(Matrix&& matrix) {  // NOLINT(cppcoreguidelines-missing-std-forward): only viewed.
  using Plain = std::remove_cvref_t<Matrix>;
  static_assert(std::is_lvalue_reference_v<Matrix> ||
                    !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
                "This matrix is a temporary, and would be gone before the tensor.");
  if constexpr (Plain::IsVectorAtCompileTime) {
    return wrap(matrix.data(), {matrix.size()}, {.strides = Strides{matrix.innerStride()}});
  } else {
    return wrap(matrix.data(), {matrix.rows(), matrix.cols()},
                {.strides = Strides{matrix.rowStride(), matrix.colStride()}});
  }
}

}  // namespace reprise
