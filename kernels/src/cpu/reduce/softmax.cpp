// Softmax, cross-entropy and their gradients on the CPU.
//
// A task owns whole rows and passes over each while it is in L1: for its maximum, for the sum of
// exponentials, and for the result. Rows are often shorter than a vector, so tails are masked.
#include "reprise/kernels/detail/softmax.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"
#include "reprise/kernels/detail/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

HWY_INLINE float row_max(const float* x, std::int64_t length) {
  Vector best = hn::Set(kFloats, -math::kInfinity);
  for (std::int64_t i = 0; i < length; i += kLanes) {
    const std::int64_t count = std::min(kLanes, length - i);
    best =
        hn::IfThenElse(hn::FirstN(kFloats, count), hn::Max(best, load_first(x + i, count)), best);
  }
  return hn::GetLane(hn::MaxOfLanes(kFloats, best));
}

/// The sum of exp(x - shift). The terms go to `terms`, unless that is null.
HWY_INLINE float sum_exp(const float* x, std::int64_t length, float shift, float* terms) {
  Vector total = hn::Zero(kFloats);
  for (std::int64_t i = 0; i < length; i += kLanes) {
    const std::int64_t count = std::min(kLanes, length - i);
    const Vector term = exp(hn::Sub(load_first(x + i, count), hn::Set(kFloats, shift)));
    if (terms != nullptr) store_first(term, terms + i, count);
    total = hn::Add(total, hn::IfThenElseZero(hn::FirstN(kFloats, count), term));
  }
  return sum_of_lanes(total);
}

HWY_INLINE void scale_row(float* y, std::int64_t length, float factor) {
  for (std::int64_t i = 0; i < length; i += kLanes) {
    const std::int64_t count = std::min(kLanes, length - i);
    store_first(hn::Mul(load_first(y + i, count), hn::Set(kFloats, factor)), y + i, count);
  }
}

void softmax_rows(const Softmax& kernel, std::int64_t begin, std::int64_t end) {
  const std::int64_t length = kernel.x.shape[1];
  for (std::int64_t row = begin; row < end; ++row) {
    const float* x = kernel.x.data() + row * length;
    float* y = kernel.y.data() + row * length;
    const float shift = row_max(x, length);
    if (kernel.logarithm) {
      const float log_sum = math::log(sum_exp(x, length, shift, nullptr));
      for (std::int64_t i = 0; i < length; ++i) y[i] = x[i] - shift - log_sum;
    } else {
      scale_row(y, length, 1 / sum_exp(x, length, shift, y));
    }
  }
}

void softmax_gradient_rows(const SoftmaxGradient& kernel, std::int64_t begin, std::int64_t end) {
  const std::int64_t length = kernel.y.shape[1];
  for (std::int64_t row = begin; row < end; ++row) {
    const float* y = kernel.y.data() + row * length;
    const float* dy = kernel.dy.data() + row * length;
    Vector total = hn::Zero(kFloats);
    for (std::int64_t i = 0; i < length; i += kLanes) {
      const std::int64_t count = std::min(kLanes, length - i);
      const Vector weight = kernel.logarithm ? hn::Set(kFloats, 1) : load_first(y + i, count);
      total = hn::MulAdd(load_first(dy + i, count), weight, total);
    }
    total = hn::SumOfLanes(kFloats, total);
    for (std::int64_t i = 0; i < length; i += kLanes) {
      const std::int64_t count = std::min(kLanes, length - i);
      const Vector result = load_first(y + i, count);
      const Vector incoming = load_first(dy + i, count);
      store_first(kernel.logarithm ? hn::NegMulAdd(exp(result), total, incoming)
                                   : hn::Mul(result, hn::Sub(incoming, total)),
                  kernel.dx.data() + row * length + i, count);
    }
  }
}

/// The row's label, or -1 if the row does not count.
template <class Kernel>
HWY_INLINE std::int64_t label_of(const Kernel& kernel, std::int64_t row, const CpuStream& stream) {
  const In& labels = kernel.labels;
  const std::int64_t label = labels.dtype == DType::int32 ? labels.data<std::int32_t>()[row]
                                                          : labels.data<std::int64_t>()[row];
  if (label == kernel.ignore_index) return -1;
  cpu::check_index(label, kernel.logits.shape[1], stream);
  return label;
}

void cross_entropy_rows(const CrossEntropy& kernel, const CpuStream& stream, std::int64_t begin,
                        std::int64_t end) {
  const std::int64_t length = kernel.logits.shape[1];
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t label = label_of(kernel, row, stream);
    kernel.counted.data()[row] = label < 0 ? 0 : 1;
    kernel.loss.data()[row] = 0;
    if (label < 0) continue;
    const float* x = kernel.logits.data() + row * length;
    const float shift = row_max(x, length);
    kernel.loss.data()[row] = math::log(sum_exp(x, length, shift, nullptr)) - (x[label] - shift);
  }
}

void cross_entropy_gradient_rows(const CrossEntropyGradient& kernel, const CpuStream& stream,
                                 std::int64_t begin, std::int64_t end) {
  const std::int64_t length = kernel.logits.shape[1];
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t label = label_of(kernel, row, stream);
    float* dx = kernel.dlogits.data() + row * length;
    if (label < 0) {
      std::fill_n(dx, length, 0.f);
      continue;
    }
    const float* x = kernel.logits.data() + row * length;
    const float dloss = kernel.dloss.data()[row * kernel.dloss.strides[0]];
    scale_row(dx, length, dloss / sum_exp(x, length, row_max(x, length), dx));
    dx[label] -= dloss;
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

template <class Function, class... Args>
void for_rows(const View& x, Function* function, const Args&... args) {
  constexpr std::int64_t kCostPerRow = 128;  // In elements: the reductions across lanes.
  kernels::parallel_for(
      x.shape[0], cpu::items_per_task(2 * x.shape[1] + kCostPerRow),
      [&](std::int64_t begin, std::int64_t end) { function(args..., begin, end); });
}

}  // namespace

void run(const Softmax& kernel, CpuStream&) {
  for_rows(kernel.x, REPRISE_DISPATCH(softmax_rows), kernel);
}

void run(const SoftmaxGradient& kernel, CpuStream&) {
  for_rows(kernel.y, REPRISE_DISPATCH(softmax_gradient_rows), kernel);
}

void run(const CrossEntropy& kernel, CpuStream& stream) {
  for_rows(kernel.logits, REPRISE_DISPATCH(cross_entropy_rows), kernel, stream);
}

void run(const CrossEntropyGradient& kernel, CpuStream& stream) {
  for_rows(kernel.logits, REPRISE_DISPATCH(cross_entropy_gradient_rows), kernel, stream);
}

}  // namespace reprise::detail
#endif
