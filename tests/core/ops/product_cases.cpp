// Dense and sparse matrix products.
#include <algorithm>
#include <array>

#include "core/ops/sample.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/sparse_matrix.h"
#include "support/device.h"

namespace reprise::test {
namespace {

/// TF32 keeps ten bits of each operand.
constexpr double kTf32Tolerance = 4e-3;

/// Centred on zero, so that a ReLU after the product has work to do.
Input centred(const Shape& shape) { return reals(shape, -1, 1); }

Tensor bias_in(const Tensors& x) { return x.size() > 2 ? x[2] : Tensor(); }

/// Adds the bias, if `x` has one, and applies the activation.
Array finish(Array product, const Arrays& x, Activation activation) {
  for (std::size_t i = 0; i < product.values.size(); ++i) {
    double& y = product.values[i];
    if (x.size() > 2) y += x[2].values[i % x[2].values.size()];
    if (activation == Activation::relu && y < 0) y = 0;
  }
  return product;
}

Array transposed(const Array& x) { return reference::permute(x, {1, 0}); }

OpCase matmul_of(const std::string& name, const Input& a, const Input& b) {
  return {"matmul_" + name,
          {a, b},
          [](const Tensors& x) { return matmul(x[0], x[1]); },
          [](const Arrays& x) { return reference::matmul(x[0], x[1]); }};
}

OpCase matmul_case(const std::string& name, const Shape& a, const Shape& b) {
  return matmul_of(name, reals(a), reals(b));
}

OpCase linear_case(const std::string& name, const std::vector<Input>& inputs,
                   Activation activation = Activation::none) {
  return {"linear_" + name, inputs,
          [=](const Tensors& x) { return linear(x[0], x[1], bias_in(x), activation); },
          [=](const Arrays& x) {
            return finish(reference::matmul(x[0], transposed(x[1])), x, activation);
          }};
}

OpCase in_tf32(OpCase op_case) {
  op_case.name += "_tf32";
  op_case.precision = Precision::tf32;
  op_case.tolerance = kTf32Tolerance;
  return op_case;
}

OpCase in_bf16(OpCase op_case) {
  op_case.name += "_bf16";
  op_case.precision = Precision::bf16;
  op_case.tolerance = 8 * kTf32Tolerance;
  return op_case;
}

void add_dense(OpTable& table) {
  const OpCase small[] = {
      matmul_case("rows", {kBatch, 7}, {7, 3}),
      matmul_case("columns", {3, 7}, {7, kBatch}),
      matmul_case("depth", {3, kBatch}, {kBatch, 7}),
      matmul_case("batched", {kBatch, 3, 4}, {kBatch, 4, 2}),
      matmul_case("batch_by_matrix", {kBatch, 3, 4}, {4, 2}),
      matmul_case("matrix_by_batch", {3, 4}, {kBatch, 4, 2}),
      matmul_case("both_broadcast", {2, 1, 3, 4}, {3, 4, 2}),
      matmul_case("vectors", {kBatch}, {kBatch}),
      matmul_case("vector_by_batch", {4}, {2, 4, 3}),
      matmul_case("matrix_by_vector", {kBatch, 7}, {7}),
      matmul_case("outer_product", {6, 1}, {1, 7}),
      matmul_of("extremes", exactly({3, 2}, {1, kInf, kNan, 0, 2, 3}),
                exactly({2, 2}, {0, 1, 0, -2})),
      linear_case("plain", {reals({kBatch, 7}), reals({3, 7})}),
      linear_case("with_bias", {reals({kBatch, 2, 7}), reals({3, 7}), reals({3})}),
      linear_case("of_a_vector", {reals({7}), reals({3, 7}), reals({3})}),
      linear_case("of_no_features", {reals({4, 0}), reals({3, 0}), centred({3})}, Activation::relu),
      linear_case("relu", {centred({kBatch, 7}), centred({3, 7})}, Activation::relu),
  };
  table.insert(table.end(), std::begin(small), std::end(small));

  // On each side of a register tile, and then of a cache block, along each of m, k and n.
  const std::array<std::int64_t, 3> sizes[] = {
      {1, 33, 65},
      {13, 17, 15},
      {16, 32, 16},
      {large(64, 32), 64, large(128, 64)},
      {large(263, 131), 19, large(147, 33)},
      {large(101, 9), large(1'100, 530), 7},
      {7, 31, large(4'200, 133)},
      {large(150, 20), large(530, 36), large(270, 68)},
  };
  for (const auto& [m, k, n] : sizes) {
    const std::string name = std::to_string(m) + 'x' + std::to_string(k) + 'x' + std::to_string(n);
    const OpCase product = matmul_case(name, {m, k}, {k, n});
    const std::vector<Input> layer{centred({m, k}), centred({n, k}), centred({n})};
    table.push_back(product);
    table.push_back(in_tf32(product));
    table.push_back(linear_case(name, layer, Activation::relu));
    table.push_back(in_tf32(linear_case(name, layer)));
    table.push_back(in_bf16(linear_case(name, layer)));
  }
  table.push_back(in_tf32(matmul_case("batched", {3, 20, 12}, {3, 12, 8})));
  table.push_back(in_bf16(matmul_case("batched", {kBatch, 20, 17}, {kBatch, 17, 9})));
  // Rounding moves the kink of a ReLU, so only the values can be compared.
  table.push_back(in_tf32(
      linear_case("relu", {centred({20, 12}), centred({8, 12}), centred({8})}, Activation::relu)));
  table.back().differentiable = false;
}

/// Where a sparse matrix has entries, in the order in which SparseMatrix keeps them.
struct Pattern {
  Shape shape;
  std::vector<std::int64_t> rows, columns;

  /// Every third row is empty and row 1 has `hub` entries. Some entries occur twice.
  Pattern(const Shape& matrix, std::int64_t hub) : shape(matrix) {
    Random random{2};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (std::int64_t row = 0; row < shape[0] && hub > 0; ++row) {
      const std::int64_t count = row == 1 ? hub : row % 3 * (1 + row % 4);
      Lane chosen = draw(indices({count}, shape[1]), random).values;
      std::sort(chosen.begin(), chosen.end());
      rows.insert(rows.end(), count, row);
      for (const double column : chosen) columns.push_back(static_cast<std::int64_t>(column));
    }
  }

  Input values() const { return centred({rows.size()}); }

  SparseMatrix on_device() const {
    return SparseMatrix::from_coo(tensor(rows), tensor(columns), zeros({rows.size()}), shape)
        .to(test_device());
  }

  Array times(const Array& values, const Array& x) const {
    const std::int64_t width = x.shape[1];
    Array y{{shape[0], width}, Lane(shape[0] * width)};
    for (std::size_t e = 0; e < rows.size(); ++e) {
      double* to = y.values.data() + rows[e] * width;
      const double* from = x.values.data() + columns[e] * width;
      for (std::int64_t j = 0; j < width; ++j) to[j] += values.values[e] * from[j];
    }
    return y;
  }
};

using SparseOp = std::function<Tensor(const SparseMatrix&, const Tensors&)>;

/// The first input is the matrix's values.
void add_sparse(OpTable& table, const Pattern& pattern, OpCase op_case, const SparseOp& op) {
  op_case.inputs.insert(op_case.inputs.begin(), pattern.values());
  op_case.make_op = [pattern, op]() -> Op {
    return [a = pattern.on_device(), op](const Tensors& x) { return op(a.with_values(x[0]), x); };
  };
  table.push_back(std::move(op_case));
}

void add_sparse_products(OpTable& table, const std::string& name, SparseAlgorithm algorithm) {
  const auto add = [&](const std::string& suffix, const Pattern& pattern, std::int64_t width,
                       bool fused) {
    const Activation activation = fused ? Activation::relu : Activation::none;
    OpCase op_case{.name = name + suffix, .inputs = {centred({pattern.shape[1], width})}};
    if (fused) op_case.inputs.push_back(centred({width}));
    // A GPU's atomics add a hub's thousands of terms one after another.
    if (pattern.rows.size() > 5'000) op_case.least_gpu_tolerance = 2e-4;
    op_case.reference = [=](const Arrays& x) {
      return finish(pattern.times(x[0], x[1]), x, activation);
    };
    add_sparse(table, pattern, op_case, [=](const SparseMatrix& a, const Tensors& x) {
      return matmul(a, x[1], {bias_in(x), activation, algorithm});
    });
  };
  const Pattern small({7, 6}, 8);
  add("", small, kBatch, false);
  add("_bias_relu", small, kBatch, true);
  add("_no_entries", Pattern({4, 3}, 0), 2, true);
  add("_no_rows", Pattern({0, 3}, 0), 2, true);
  add("_no_columns", Pattern({4, 0}, 0), 2, true);
  add("_hub", Pattern({large(3'001, 70), large(2'003, 40)}, large(5'000, 1'300)), 16, true);
  for (const std::int64_t width : {1, 3, 4, 7, 8, 16, 17, 32, 33, 64, 100, 128, 132, 260}) {
    add("_width_" + std::to_string(width), Pattern({large(150, 11), 23}, 37), width,
        width % 2 == 0);
  }
}

void add_other_sparse_ops(OpTable& table) {
  const Pattern pattern({7, 6}, 8);
  add_sparse(table, pattern,
             {.name = "sparse_linear",
              .inputs = {centred({kBatch, 6}), centred({kBatch})},
              .reference =
                  [=](const Arrays& x) {
                    return finish(pattern.times(x[0], transposed(x[1])), x, Activation::relu);
                  }},
             [](const SparseMatrix& a, const Tensors& x) {
               return linear(a, x[1], x[2], Activation::relu);
             });

  const Array identity =
      reference::tabulate({6, 6}, [](const Dims& at) { return at[0] == at[1] ? 1. : 0.; });
  add_sparse(table, pattern,
             {.name = "sparse_to_dense",
              .reference = [=](const Arrays& x) { return pattern.times(x[0], identity); }},
             [](const SparseMatrix& a, const Tensors&) { return a.to_dense(); });
}

}  // namespace

void add_product_cases(OpTable& table) {
  add_dense(table);
  add_sparse_products(table, "sparse_matmul_csr", SparseAlgorithm::csr);
  add_sparse_products(table, "sparse_matmul_scatter", SparseAlgorithm::scatter);
  add_other_sparse_ops(table);
}

}  // namespace reprise::test
