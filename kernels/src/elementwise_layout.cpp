// Sorts and coalesces the axes of an element-wise launch, for both devices.
#include <algorithm>

#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail {

ElementwiseLayout simplify(const Elementwise& kernel) {
  const Out& y = kernel.y;
  const auto stride_of = [&](int argument, std::int64_t axis) {
    return kernel.x[argument].defined() ? kernel.x[argument].strides[axis] : 0;
  };

  Dims axes;  // By y's stride, longest first.
  for (int axis = 0; axis < y.shape.size(); ++axis) {
    if (y.shape[axis] == 1) continue;
    const auto* place = std::find_if(axes.begin(), axes.end(), [&](std::int64_t other) {
      return y.strides[other] < y.strides[axis];
    });
    axes.insert(static_cast<int>(place - axes.begin()), axis);
  }

  ElementwiseLayout layout;
  for (const std::int64_t axis : axes) {
    const std::int64_t length = y.shape[axis];
    bool continues = !layout.shape.empty() && layout.y.back() == y.strides[axis] * length;
    for (int i = 0; continues && i < kMaxArguments; ++i) {
      continues = layout.x[i].back() == stride_of(i, axis) * length;
    }
    if (!continues) {
      layout.shape.push_back(1);
      layout.y.push_back(0);
      for (Strides& strides : layout.x) strides.push_back(0);
    }
    layout.shape.back() *= length;
    layout.y.back() = y.strides[axis];
    for (int i = 0; i < kMaxArguments; ++i) layout.x[i].back() = stride_of(i, axis);
  }

  if (layout.shape.empty()) {
    layout.shape = layout.y = 1;
    for (int i = 0; i < kMaxArguments; ++i) layout.x[i] = kernel.x[i].defined() ? 1 : 0;
  }
  return layout;
}

int transposed_axis(const ElementwiseLayout& layout) {
  constexpr std::int64_t kLeastSide = 3;
  if (layout.y.back() != 1 || layout.shape.back() < kLeastSide) return -1;
  for (const Strides& strides : layout.x) {
    if (std::ranges::count(strides, 0) > 0) continue;  // What is broadcast stays in cache.
    const auto axis = static_cast<int>(std::ranges::find(strides, 1) - strides.begin());
    if (strides.back() > 1 && axis < strides.size() && layout.shape[axis] >= kLeastSide)
      return axis;
  }
  return -1;
}

Narrowables Elementwise::narrowable() const {
  const bool rounds = function == fn::id<fn::Cast<float, float>> && y.dtype == DType::bfloat16;
  Narrowables operands{{&y}};
  for (const In& argument : x) {
    operands.push_back({&argument, in_registers_if(rounds)});
  }
  return operands;
}

}  // namespace reprise::detail
