#include "kernels/eigen_baseline.h"

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "reprise/core/creation.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/error.h"

namespace bench {
namespace {

using reprise::Tensor;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<Matrix> map_of(const Tensor& x) {
  return {x.span<float>().data(), x.size(0), x.size(1)};
}

template <class Function>
void with_map(const Tensor& x, const Function& function) {
  x.is_contiguous() ? function(map_of(x)) : function(map_of(reprise::transpose(x)).transpose());
}

using Rows = Eigen::Map<Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// Runs `kPass(y, x, other)` on three matrices of one shape.
template <auto kPass>
std::function<void()> pass_over(const Tensor& x) {
  return [x, other = reprise::clone(x), y = reprise::clone(x)] {
    const auto rows = [](const Tensor& t) {
      return Rows(t.span<float>().data(), t.size(0), t.size(1));
    };
    kPass(rows(y), rows(x), rows(other));
  };
}

void add(Rows y, const Rows& x, const Rows& other) { y = x + other; }
void add_bias(Rows y, const Rows& x, const Rows& other) { y = x.rowwise() + other.row(0); }
void exp(Rows y, const Rows& x, const Rows& /*other*/) { y = x.exp(); }
void tanh(Rows y, const Rows& x, const Rows& /*other*/) { y = x.tanh(); }
void transpose(Rows y, const Rows& x, const Rows& /*other*/) {
  Rows(y.data(), x.cols(), x.rows()) = x.transpose();
}
void sum_rows(Rows y, const Rows& x, const Rows& /*other*/) {
  Rows(y.data(), x.rows(), 1) = x.rowwise().sum();
}
void sum_columns(Rows y, const Rows& x, const Rows& /*other*/) { y.row(0) = x.colwise().sum(); }

void softmax(Rows y, const Rows& x, const Rows& /*other*/) {
  for (Eigen::Index i = 0; i < x.rows(); ++i) {
    y.row(i) = (x.row(i) - x.row(i).maxCoeff()).exp();
    y.row(i) /= y.row(i).sum();
  }
}

void gelu(Rows y, const Rows& x, const Rows& /*other*/) {
  y = 0.5f * x *
      (1 + (x / std::numbers::sqrt2_v<float>).unaryExpr([](float z) { return std::erf(z); }));
}

void dropout(Rows y, const Rows& x, const Rows& /*other*/) {
  static std::minstd_rand random(std::random_device{}());
  y = x.unaryExpr([](float value) { return random() % 2 == 0 ? 0 : 2 * value; });
}

void randn(Rows y, const Rows& /*x*/, const Rows& /*other*/) {
  static std::minstd_rand random(std::random_device{}());
  std::normal_distribution<float> normal;
  std::generate_n(y.data(), y.size(), [&] { return normal(random); });
}

void argmax(Rows y, const Rows& x, const Rows& /*other*/) {
  for (Eigen::Index i = 0, column = 0; i < x.rows(); ++i) {
    x.row(i).maxCoeff(&column);
    y.data()[i] = static_cast<float>(column);
  }
}

void cumsum(Rows y, const Rows& x, const Rows& /*other*/) {
  for (Eigen::Index i = 0; i < x.rows(); ++i)
    std::partial_sum(x.row(i).begin(), x.row(i).end(), y.row(i).begin());
}

/// A row far from those before it, as a random one would be.
Eigen::Index scrambled(Eigen::Index row, const Rows& x) { return row * 40'503 % x.rows(); }

void index_select(Rows y, const Rows& x, const Rows& /*other*/) {
  for (Eigen::Index i = 0; i < x.rows(); ++i) y.row(i) = x.row(scrambled(i, x));
}

void scatter(Rows y, const Rows& x, const Rows& /*other*/) {
  y.setZero();
  for (Eigen::Index i = 0; i < x.rows(); ++i) y.row(scrambled(i, x)) += x.row(i);
}

/// The values alone, without their indices.
void sort(Rows y, const Rows& x, const Rows& /*other*/) {
  y = x;
  for (Eigen::Index i = 0; i < x.rows(); ++i) std::sort(&y(i, 0), &y(i, 0) + y.cols());
}

std::function<void()> adam(const Tensor& x) {
  const Matrix zero = Matrix::Zero(x.size(0), x.size(1));
  return [x, weight = zero, mean = zero, square = zero]() mutable {
    mean = 0.9f * mean + 0.1f * map_of(x);
    square = 0.999f * square + 0.001f * map_of(x).cwiseAbs2();
    weight.array() -= 1e-3f * mean.array() / (square.array().sqrt() + 1e-8f);
  };
}

constexpr std::pair<std::string_view, EigenPass> kPasses[] = {
    {"add", pass_over<add>},
    {"add_bias", pass_over<add_bias>},
    {"exp", pass_over<exp>},
    {"tanh", pass_over<tanh>},
    {"transpose", pass_over<transpose>},
    {"sum_rows", pass_over<sum_rows>},
    {"sum_columns", pass_over<sum_columns>},
    {"softmax", pass_over<softmax>},
    {"gelu", pass_over<gelu>},
    {"dropout", pass_over<dropout>},
    {"randn", pass_over<randn>},
    {"argmax", pass_over<argmax>},
    {"cumsum", pass_over<cumsum>},
    {"index_select", pass_over<index_select>},
    {"scatter", pass_over<scatter>},
    {"sort", pass_over<sort>},
    {"adam", adam},
};

}  // namespace

EigenPass eigen_pass(std::string_view kernel) {
  for (const auto& [name, pass] : kPasses) {
    if (name == kernel) return pass;
  }
  throw reprise::Error("the kernel " + std::string(kernel) +
                       " has no baseline: add one to kPasses.");
}

std::function<void()> eigen_product(const Tensor& a, const Tensor& b) {
  return [a, b, c = reprise::empty({a.size(0), b.size(1)})] {
    with_map(a, [&](const auto& left) {
      with_map(b, [&](const auto& right) { map_of(c).noalias() = left * right; });
    });
  };
}

std::function<void()> eigen_product(const reprise::SparseMatrix& a, const Tensor& b) {
  return [a, b, c = reprise::empty({a.shape()[0], b.size(1)})] {
    const Eigen::Map<const Eigen::SparseMatrix<float, Eigen::RowMajor>> sparse(
        a.shape()[0], a.shape()[1], a.nnz(), a.row_offsets().span<const std::int32_t>().data(),
        a.column_indices().span<const std::int32_t>().data(),
        a.values().span<const float>().data());
    map_of(c).noalias() = sparse * map_of(b);
  };
}

}  // namespace bench
