// Batch norm and group norm, in each layout that they keep.
#include <cmath>

#include "core/ops/op_case.h"
#include "reprise/core/modes.h"
#include "reprise/nn/batch_norm.h"
#include "reprise/nn/group_norm.h"
#include "support/layouts.h"

namespace reprise::test {
namespace {

/// Large, so that two close values in a batch of two do not magnify rounding errors.
constexpr double kEps = 0.01;

/// x as its distance from the mean in standard deviations, among the elements with its key. Those
/// with a negative key become 0.
Array standardize(const Array& x, const std::function<std::int64_t(const Dims&)>& key_of) {
  std::vector<Lane> sets;
  reference::for_each(x.shape, [&](const Dims& at) {
    const std::int64_t key = key_of(at);
    if (key >= std::ssize(sets)) sets.resize(key + 1);
    if (key >= 0) sets[key].push_back(x[at]);
  });
  Lane means;
  Lane deviations;
  for (Lane& set : sets) {
    const auto count = static_cast<double>(set.size());
    means.push_back(reference::sum(set) / count);
    for (double& value : set) value = (value - means.back()) * (value - means.back());
    deviations.push_back(std::sqrt(reference::sum(set) / count + kEps));
  }
  return reference::tabulate(x.shape, [&](const Dims& at) {
    const std::int64_t key = key_of(at);
    return key < 0 ? 0 : (x[at] - means[key]) / deviations[key];
  });
}

struct Variant {
  bool affine = true, batch_last = false, residual = false, evaluates = false, padded = false;
  Activation activation = Activation::none;
};

/// The inputs are x, the weight and the bias, the residual, and the count of valid rows.
OpCase batch_norm_case(const std::string& name, const Shape& shape, const Variant& variant) {
  const std::int64_t channels = shape[1];
  OpCase row{.name = "batch_norm_" + name, .inputs = {reals(shape)}, .least_batch = 2};
  if (variant.affine) row.inputs.insert(row.inputs.end(), 2, reals(channels));
  if (variant.residual) row.inputs.push_back(reals(shape));
  if (variant.evaluates) {  // Integers, since they have no gradient.
    row.inputs.insert(row.inputs.end(), 2, integers(channels, DType::int32, 1, 4));
  }
  if (variant.padded) row.inputs.push_back(indices({}, shape[0]));
  const std::size_t last = row.inputs.size() - 1;

  row.op = [=](const Tensors& x) {
    const EvalMode mode(variant.evaluates);
    const auto statistic = [&](std::size_t i) {
      return variant.evaluates ? x[i].to(DType::float32) : Tensor();
    };
    return batch_norm(variant.batch_last ? with_batch_last(x[0]) : x[0],
                      {.weight = variant.affine ? x[1] : Tensor(),
                       .bias = variant.affine ? x[2] : Tensor(),
                       .running_mean = statistic(last - 1),
                       .running_var = statistic(last),
                       .residual = variant.residual ? x[3] : Tensor(),
                       .valid_rows = variant.padded ? x[last] : Tensor(),
                       .eps = kEps,
                       .activation = variant.activation});
  };
  row.reference = [=](const Arrays& x) {
    const auto is_padding = [&](const Dims& at) {
      return variant.padded && static_cast<double>(at[0]) >= x[last].values[0];
    };
    const Array u = standardize(x[0], [&](const Dims& at) { return is_padding(at) ? -1 : at[1]; });
    return reference::tabulate(u.shape, [&](const Dims& at) {
      if (is_padding(at)) return 0.0;
      double y = variant.evaluates ? (x[0][at] - x[last - 1].values[at[1]]) /
                                         std::sqrt(x[last].values[at[1]] + kEps)
                                   : u[at];
      if (variant.affine) y = y * x[1].values[at[1]] + x[2].values[at[1]];
      if (variant.residual) y += x[3][at];
      return variant.activation == Activation::relu ? std::max(y, 0.0) : y;
    });
  };
  return row;
}

OpCase group_norm_case(const std::string& name, const Shape& shape, std::int64_t groups,
                       const Variant& variant = {}) {
  OpCase row{.name = "group_norm_" + name, .inputs = {reals(shape)}};
  if (variant.affine) row.inputs.insert(row.inputs.end(), 2, reals(shape[1]));
  row.op = [=](const Tensors& x) {
    return group_norm(variant.batch_last ? with_batch_last(x[0]) : x[0], groups,
                      variant.affine ? x[1] : Tensor(), variant.affine ? x[2] : Tensor(), kEps);
  };
  row.reference = [=](const Arrays& x) {
    const Array u = standardize(
        x[0], [&](const Dims& at) { return at[0] * groups + at[1] / (shape[1] / groups); });
    return reference::tabulate(u.shape, [&](const Dims& at) {
      return variant.affine ? u[at] * x[1].values[at[1]] + x[2].values[at[1]] : u[at];
    });
  };
  return row;
}

}  // namespace

void add_channel_norm_cases(OpTable& table) {
  constexpr Activation kRelu = Activation::relu;
  const Shape rows{kBatch, 19};
  const Shape images{kBatch, 3, 2, 9};
  table.insert(
      table.end(),
      {batch_norm_case("of_rows", rows, {}),
       batch_norm_case("of_rows_fused", rows, {.residual = true, .activation = kRelu}),
       batch_norm_case("of_rows_evaluated", rows, {.evaluates = true, .activation = kRelu}),
       batch_norm_case("of_rows_padded", rows,
                       {.residual = true, .padded = true, .activation = kRelu}),
       batch_norm_case("of_one_column", {kBatch, 1}, {.affine = false}),
       batch_norm_case("of_one_column_padded", {kBatch, 1}, {.padded = true}),
       batch_norm_case("of_wide_rows", {large(150, 140), large(131, 33)}, {}),
       batch_norm_case("of_sequences_padded", {kBatch, 2, 3}, {.padded = true}),
       batch_norm_case("of_images", images, {.activation = kRelu}),
       batch_norm_case("of_images_evaluated", images, {.residual = true, .evaluates = true}),
       batch_norm_case("batch_last", images, {.batch_last = true, .activation = kRelu}),
       batch_norm_case("batch_last_fused", images,
                       {.batch_last = true, .residual = true, .activation = kRelu}),
       group_norm_case("of_rows", {kBatch, 12}, 3),
       group_norm_case("of_wide_rows", {kBatch, 38}, 2),
       group_norm_case("of_images", {kBatch, 4, 2, 9}, 2),
       group_norm_case("of_large_images", {2, 2, 23, 23}, 1),
       group_norm_case("without_parameters", {kBatch, 3, 7}, 3, {.affine = false}),
       group_norm_case("batch_last", {kBatch, 4, 2, 3}, 2, {.batch_last = true}),
       group_norm_case("of_rows_batch_last", {17, 6}, 2, {.batch_last = true})});
}

}  // namespace reprise::test
