// The losses, with each reduction and each way of leaving elements out.
#include <algorithm>
#include <cmath>

#include "core/ops/op_case.h"
#include "reprise/nn/losses.h"

namespace reprise::test {
namespace {

Array reduced(const Array& losses, double counted, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  const double divisor = reduction == Reduction::mean ? std::max(counted, 1.0) : 1;
  return {{}, {reference::sum(losses.values) / divisor}};
}

struct Pointwise {
  std::string name;
  Tensor (*op)(const Tensor&, const Tensor&, const LossOptions&);
  double (*reference)(double input, double target);
};

std::vector<Pointwise> pointwise_losses() {
  return {
      {"mse_loss", mse_loss, [](double x, double t) { return (x - t) * (x - t); }},
      {"l1_loss", l1_loss, [](double x, double t) { return std::abs(x - t); }},
      {"smooth_l1_loss",
       [](const Tensor& x, const Tensor& t, const LossOptions& options) {
         return smooth_l1_loss(x, t, {options.mask, options.reduction, 0.75});
       },
       [](double x, double t) {
         const double error = std::abs(x - t);
         return error < 0.75 ? error * error / 1.5 : error - 0.375;
       }},
      {"binary_cross_entropy", binary_cross_entropy_with_logits,
       [](double x, double t) {
         return std::max(x, 0.0) - x * t + std::log1p(std::exp(-std::abs(x)));
       }},
  };
}

/// The inputs are the prediction, the target and perhaps a mask.
OpCase pointwise_case(const Pointwise& loss, const std::string& suffix, Reduction reduction,
                      const std::vector<Input>& inputs) {
  return {loss.name + suffix, inputs,
          [=, op = loss.op](const Tensors& x) {
            return op(x[0], x[1], {x.size() > 2 ? x[2] : Tensor(), reduction});
          },
          [=, function = loss.reference](const Arrays& x) {
            double counted = 0;
            const Array losses = reference::map(x, [&](const Lane& v) {
              if (v.size() > 2 && v[2] == 0) return 0.0;
              ++counted;
              return function(v[0], v[1]);
            });
            return reduced(losses, counted, reduction);
          }};
}

constexpr std::int64_t kIgnored = 2;

/// The inputs are the logits, the labels and perhaps the rows that count.
OpCase cross_entropy_case(const std::string& suffix, Reduction reduction,
                          const std::vector<Input>& inputs) {
  const bool by_mask = inputs.back().dtype == DType::boolean;
  return {"cross_entropy" + suffix, inputs,
          [=](const Tensors& x) {
            return cross_entropy(x[0], x[1], {x.size() > 2 ? x[2] : Tensor(), reduction, kIgnored});
          },
          [=](const Arrays& x) {
            const Array totals = reference::reduce(x[0], {1}, false, reference::log_sum_exp);
            const bool by_index = x.size() > 2 && !by_mask;
            double counted = 0;
            const Array losses =
                reference::tabulate(by_index ? x[2].shape : x[1].shape, [&](const Dims& at) {
                  const std::int64_t row = by_index ? static_cast<std::int64_t>(x[2][at]) : at[0];
                  const auto label = static_cast<std::int64_t>(x[1].values[row]);
                  if (label == kIgnored || (by_mask && x[2][at] == 0)) return 0.0;
                  ++counted;
                  return totals.values[row] - x[0][{row, label}];
                });
            return reduced(losses, counted, reduction);
          }};
}

OpCase smoothed_case(const std::string& suffix, Reduction reduction) {
  constexpr double kSmoothing = 0.25;
  constexpr std::int64_t kClasses = 4;
  return {"cross_entropy_weighted_and_smoothed" + suffix,
          {reals({kBatch, kClasses}, -3, 3), indices({kBatch}, kClasses), reals({kClasses}, 1, 3)},
          [=](const Tensors& x) {
            return cross_entropy(x[0], x[1], {{}, reduction, kIgnored, x[2], kSmoothing});
          },
          [=](const Arrays& x) {
            const Array totals = reference::reduce(x[0], {1}, false, reference::log_sum_exp);
            double counted = 0;
            const Array losses = reference::tabulate(x[1].shape, [&](const Dims& at) {
              const auto label = static_cast<std::int64_t>(x[1][at]);
              if (label == kIgnored) return 0.0;
              counted += x[2].values[label];
              double loss = 0;
              for (std::int64_t c = 0; c < kClasses; ++c) {
                const double target = kSmoothing / kClasses + (c == label ? 1 - kSmoothing : 0);
                loss += target * x[2].values[c] * (totals[at] - x[0][{at[0], c}]);
              }
              return loss;
            });
            return reduced(losses, counted, reduction);
          }};
}

void add_reduction(OpTable& table, const std::string& name, Reduction reduction) {
  const Input input = reals({kBatch, 7}, -3, 3);
  const Input target = reals({kBatch, 7}, 0, 1);
  for (const Pointwise& loss : pointwise_losses()) {
    table.push_back(pointwise_case(loss, name, reduction, {input, target}));
    table.push_back(pointwise_case(loss, name + "_masked", reduction, {input, target, bools({7})}));
  }
  table.push_back(smoothed_case(name, reduction));
  const Input labels = indices({kBatch}, 7);
  table.push_back(cross_entropy_case(name, reduction, {input, labels}));
  table.push_back(
      cross_entropy_case(name + "_masked", reduction, {input, labels, bools({kBatch})}));
  table.push_back(
      cross_entropy_case(name + "_of_rows", reduction, {input, labels, indices({kBatch}, kBatch)}));
}

}  // namespace

void add_loss_cases(OpTable& table) {
  add_reduction(table, "_mean", Reduction::mean);
  add_reduction(table, "_sum", Reduction::sum);
  add_reduction(table, "_unreduced", Reduction::none);

  for (const Pointwise& loss : pointwise_losses()) {
    table.push_back(pointwise_case(
        loss, "_extremes", Reduction::none,
        {exactly({6}, {200, -200, 200, -30, kNan, 1}), exactly({6}, {0, 1, 1, 0, 1, kNan})}));
  }
  for (const DType dtype : {DType::int32, DType::int64}) {
    for (const std::int64_t classes : {1, 16, 33, 300, 2'100}) {
      table.push_back(cross_entropy_case(
          "_of_" + std::to_string(classes) + "_by_" + to_string(dtype), Reduction::mean,
          {reals({3, classes}, -3, 4), indices({3}, classes, dtype)}));
    }
  }
  table.push_back(
      cross_entropy_case("_extremes", Reduction::none,
                         {exactly({4, 3}, {1000, 1001, 999, 0, -kInf, 1, 0, -kInf, 1, kNan, 0, 1}),
                          exactly({4}, {0, 0, 1, kIgnored}, DType::int64)}));
}

}  // namespace reprise::test
