// A row of the op table: an op, its inputs, and the same op in float64. Each row goes through all
// the checks of op_table_test.cpp, and its gradient is that of the reference.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/ops/reference.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/settings.h"
#include "support/tensors.h"

namespace reprise::test {

/// An axis of this length is also tried with lengths 0, 1 and one that keeps several threads busy.
inline constexpr std::int64_t kBatch = 5;

/// How to draw the values of one input.
struct Input {
  Shape shape;
  DType dtype = DType::float32;
  double low = 0;
  double high = 0;  ///< Excluded.
  bool indexes_the_batch = false;
  Lane fixed = {};  ///< If there are any, these are the values.
};

/// Spread evenly over the range, shuffled, and so far apart that finite differences meet no tie.
/// The default range is lopsided so that long sums do not cancel.
Input reals(const Shape& shape, double low = -1, double high = 2);
Input integers(const Shape& shape, DType dtype, double low, double high);
/// Values of any type, with ties among the integers.
Input typed(const Shape& shape, DType dtype);
Input bools(const Shape& shape);
/// In [0, limit). A limit of kBatch follows the batch.
Input indices(const Shape& shape, std::int64_t limit, DType dtype = DType::int64);
/// For ties, NaN and the ends of the range. Such a case has no gradient check.
Input exactly(const Shape& shape, Lane values, DType dtype = DType::float32);

/// A size that crosses the boundaries of tiles and tasks: the emulator can afford only a small one.
std::int64_t large(std::int64_t on_hardware, std::int64_t on_the_emulator);

using Tensors = std::vector<Tensor>;
using Op = std::function<Tensor(const Tensors&)>;

struct OpCase {
  std::string name;
  std::vector<Input> inputs;
  Op op;
  std::function<Array(const Arrays&)> reference;  ///< Its result is converted to `result`.
  DType result = DType::float32;
  double tolerance = 1e-5;
  double least_gpu_tolerance = 0;
  std::int64_t least_batch = 0;  ///< The shortest for which the op is defined.
  bool differentiable = true;
  Precision precision = Precision::fp32;
  /// In place of `op`, for one that needs something built outside a compiled step.
  std::function<Op()> make_op = nullptr;
};

using OpTable = std::vector<OpCase>;

inline constexpr DType kDTypes[] = {DType::boolean, DType::uint8,   DType::int32,
                                    DType::int64,   DType::float32, DType::bfloat16};

void add_unary_cases(OpTable& table);
void add_binary_cases(OpTable& table);
void add_shape_cases(OpTable& table);
void add_reduction_cases(OpTable& table);
void add_lane_cases(OpTable& table);
void add_channel_norm_cases(OpTable& table);
void add_pooling_cases(OpTable& table);
void add_indexing_cases(OpTable& table);
void add_graph_cases(OpTable& table);
void add_product_cases(OpTable& table);
void add_conv_cases(OpTable& table);
void add_loss_cases(OpTable& table);
void add_transformer_cases(OpTable& table);

}  // namespace reprise::test
