// The checks that every row of the op table goes through.
#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <utility>

#include "core/ops/gradient_check.h"
#include "core/ops/sample.h"
#include "reprise/core/autograd.h"
#include "reprise/core/compile.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "support/assertions.h"
#include "support/device.h"

namespace reprise::test {
namespace {

const OpTable& table() {
  static const OpTable cases = [] {
    OpTable all;
    for (const auto add :
         {add_unary_cases, add_binary_cases, add_shape_cases, add_reduction_cases, add_lane_cases,
          add_indexing_cases, add_product_cases, add_loss_cases, add_transformer_cases,
          add_channel_norm_cases, add_pooling_cases, add_conv_cases, add_graph_cases}) {
      add(all);
    }
    return all;
  }();
  return cases;
}

std::vector<const OpCase*> cases_that(bool (*qualify)(const OpCase&)) {
  std::vector<const OpCase*> chosen;
  for (const OpCase& op_case : table()) {
    if (qualify(op_case)) chosen.push_back(&op_case);
  }
  return chosen;
}

std::vector<InstructionSet> instruction_sets() {
  return test_device().is_cpu() ? supported_instruction_sets() : std::vector{instruction_set()};
}

/// A sample's inputs and dy on the device.
struct Arguments {
  Tensors inputs;
  Tensor dy;
  REPRISE_FIELDS(inputs, dy)
};

class EveryOp : public testing::TestWithParam<const OpCase*> {
 protected:
  EveryOp() {
    set_precision(row.precision);
    if (row.result != DType::float32 || !row.differentiable || has_fixed_inputs(row)) return;
    for (std::size_t i = 0; i < row.inputs.size(); ++i) {
      if (row.inputs[i].dtype == DType::float32) differentiated.push_back(i);
    }
  }

  Arguments arguments_of(const Sample& sample, Layout layout = Layout::contiguous) const {
    Arguments arguments{.dy = lay_out(sample.dy, DType::float32, layout)};
    for (std::size_t i = 0; i < sample.inputs.size(); ++i) {
      arguments.inputs.push_back(lay_out(sample.inputs[i], row.inputs[i].dtype, layout));
    }
    return arguments;
  }

  /// The result, and then the gradient of each differentiated input.
  Tensors evaluate(Arguments arguments) const {
    Tensors& x = arguments.inputs;
    for (const std::size_t i : differentiated) x[i] = track(x[i]);
    Tensors results{op(x)};
    if (!differentiated.empty()) {
      const Gradients gradients = backward(results[0], {.gradient = arguments.dy});
      for (const std::size_t i : differentiated) results.push_back(gradients[x[i]]);
    }
    return results;
  }

  /// Fixed inputs probe the ends of the range, where only the relative error means anything.
  Tolerance tolerance_for(const Lane& expected) const {
    if (row.result == DType::bfloat16) return {0x1p-7, 1e-6};  // One step of rounding.
    if (row.result != DType::float32) return {0, 0};
    const double share =
        std::max(row.tolerance, test_device().is_cuda() ? row.least_gpu_tolerance : 0);
    return {share, has_fixed_inputs(row) ? 1e-35 : share * scale_of(expected) / 2};
  }

  void expect_the_reference(std::int64_t batch) {
    const Sample sample = draw(row, batch, random);
    std::vector<GradientCheck> checks;
    checks.reserve(differentiated.size());
    for (const std::size_t i : differentiated) checks.emplace_back(row, sample, i, random);

    const Arguments arguments = arguments_of(sample);
    for (const InstructionSet set : instruction_sets()) {
      SCOPED_TRACE("batch " + std::to_string(batch) + ", " + to_string(set));
      set_instruction_set(set);
      const Tensors results = evaluate(arguments);
      ASSERT_EQ(results[0].shape(), sample.expected.shape);
      EXPECT_EQ(results[0].dtype(), row.result);
      EXPECT_EQ(results[0].device(), test_device());
      EXPECT_TRUE(
          is_close(results[0], sample.expected.values, tolerance_for(sample.expected.values)));
      for (std::size_t i = 0; i < checks.size(); ++i) {
        EXPECT_TRUE(checks[i].accepts(results[i + 1])) << "gradient " << differentiated[i];
      }
    }
  }

  void expect_close(const Tensors& actual, const Tensors& expected) const {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Tolerance tolerance = tolerance_for(expected[i].to_vector<double>());
      EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "result " << i;
    }
  }

  static void expect_same_bits(const Tensors& actual, const Tensors& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(same_bits(actual[i], expected[i])) << "result " << i;
    }
  }

  const OpCase& row = *GetParam();
  const Op op = row.make_op ? row.make_op() : row.op;
  std::vector<std::size_t> differentiated;
  Random random{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};

TEST_P(EveryOp, MatchesTheReference) { expect_the_reference(kBatch); }

TEST_P(EveryOp, HasTheSecondDerivativesOfTheReference) {
  if (differentiated.empty()) return;
  Sample sample = draw(row, kBatch, random);
  const CurvatureCheck check(row, sample, differentiated, random);
  auto [x, dy] = arguments_of(sample);
  Tensors leaves;
  for (const std::size_t i : differentiated) leaves.push_back(x[i] = track(x[i]));
  leaves.push_back(dy = track(dy));
  const Gradients first = backward(op(x), {.gradient = dy, .create_graph = true});
  const Tensors plain = evaluate(arguments_of(sample));
  Tensor slope = 0 * sum(dy);
  for (std::size_t i = 0; i < differentiated.size(); ++i) {
    EXPECT_TRUE(check.agrees(first[leaves[i]], plain[i + 1])) << "gradient " << differentiated[i];
    slope = slope + sum(first[leaves[i]] * lay_out(check.direction(i), DType::float32));
  }
  if (row.name.starts_with("attention")) {
    EXPECT_TRUE(throws([&] { return backward(slope); }, {"attention has no second derivative"}));
    return;
  }
  const Gradients second = backward(slope);
  for (Tensor& leaf : leaves) leaf = second[leaf];
  EXPECT_TRUE(check.accepts(leaves));
}

TEST_P(EveryOp, IgnoresHowItsInputsLieInMemory) {
  Sample sample = draw(row, kBatch, random);
  const Tensors expected = evaluate(arguments_of(sample));
  for (const auto& [layout, name] : {std::pair{Layout::misaligned, "misaligned"},
                                     {Layout::transposed, "transposed"},
                                     {Layout::cropped, "cropped"},
                                     {Layout::stepped, "stepped"}}) {
    SCOPED_TRACE(name);
    expect_close(evaluate(arguments_of(sample, layout)), expected);
  }

  SCOPED_TRACE("broadcast");
  std::ranges::transform(sample.inputs, sample.inputs.begin(), repeat_first);
  sample.dy = repeat_first(sample.dy);
  expect_close(evaluate(arguments_of(sample, Layout::broadcast)), evaluate(arguments_of(sample)));
}

TEST_P(EveryOp, LeavesItsInputsAsTheyWere) {
  const Sample sample = draw(row, kBatch, random);
  const Arguments used = arguments_of(sample);
  const Arguments untouched = arguments_of(sample);
  evaluate(used);
  expect_same_bits(used.inputs, untouched.inputs);
  EXPECT_TRUE(same_bits(used.dy, untouched.dy));
}

TEST_P(EveryOp, RepeatsBitForBitOnOneAndThreeThreads) {
  set_deterministic(true);
  const Arguments arguments = arguments_of(draw(row, long_batch(row), random));
  set_num_threads(1);
  const Tensors expected = evaluate(arguments);
  set_num_threads(3);
  expect_same_bits(evaluate(arguments), expected);
}

TEST_P(EveryOp, ReplaysOnFreshArgumentsAsItRunsEagerly) {
  auto step = compile([this](const Arguments& arguments) { return evaluate(arguments); });
  for (int call = 1; call <= 4; ++call) {
    SCOPED_TRACE("call " + std::to_string(call));
    const Arguments arguments = arguments_of(draw(row, kBatch, random));
    if (test_device().is_cpu() || deterministic()) {
      expect_same_bits(step(arguments), evaluate(arguments));
    } else {
      expect_close(step(arguments), evaluate(arguments));
    }
  }
  EXPECT_EQ(step.stats().replays, 2) << step.stats().why_eager;
}

class EveryBatchedOp : public EveryOp {};

TEST_P(EveryBatchedOp, MatchesTheReferenceOnTheShortestBatches) {
  expect_the_reference(row.least_batch);
  expect_the_reference(row.least_batch + 1);
}

TEST_P(EveryBatchedOp, MatchesTheReferenceOnALongBatch) { expect_the_reference(long_batch(row)); }

std::string name_of(const testing::TestParamInfo<const OpCase*>& info) { return info.param->name; }

INSTANTIATE_TEST_SUITE_P(, EveryOp,
                         testing::ValuesIn(cases_that([](const OpCase&) { return true; })),
                         name_of);
INSTANTIATE_TEST_SUITE_P(, EveryBatchedOp, testing::ValuesIn(cases_that(has_batch)), name_of);

}  // namespace
}  // namespace reprise::test
