// The same work in Eigen, as a portable program has it: one thread, the baseline instruction
// set.
#pragma once

#include <functional>
#include <string_view>

#include "reprise/core/sparse_matrix.h"
#include "reprise/core/tensor.h"

namespace bench {

/// Each operand is a CPU matrix, contiguous or the transpose of one that is.
std::function<void()> eigen_product(const reprise::Tensor& a, const reprise::Tensor& b);
std::function<void()> eigen_product(const reprise::SparseMatrix& a, const reprise::Tensor& b);

/// Makes the work of a streaming kernel on a contiguous CPU matrix.
using EigenPass = std::function<void()> (*)(const reprise::Tensor& x);
/// Where Eigen has nothing like the kernel, the standard library serves.
EigenPass eigen_pass(std::string_view kernel);

}  // namespace bench
