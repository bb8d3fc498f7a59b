// Blocked transpose: copies between layouts whose innermost axes differ, square by square, so that
// both sides move whole vectors.
#include "cpu/elementwise/transpose.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"
#include "reprise/kernels/detail/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/transpose.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

void transpose_floats(const float* from, std::int64_t from_stride, float* to,
                      std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  transpose_matrix(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

void transpose(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t rows, std::int64_t columns) {
  REPRISE_DISPATCH(transpose_floats)(from, from_stride, to, to_stride, rows, columns);
}

bool run_if_transposing(const Elementwise& kernel, const ElementwiseLayout& layout) {
  constexpr std::int64_t kMinSide = 3;
  constexpr std::int64_t kBlockSide = 64;
  const Shape& shape = layout.shape;
  const Strides& from = layout.x[0];
  // Rows and columns are those of the source.
  const int row_axis = shape.size() - 1;
  const auto column_axis = static_cast<int>(std::find(from.begin(), from.end(), 1) - from.begin());
  if (kernel.function != fn::id<fn::Cast<float, float>> || column_axis >= row_axis ||
      layout.y[row_axis] != 1 || std::min(shape[row_axis], shape[column_axis]) < kMinSide) {
    return false;
  }
  const std::int64_t rows = shape[row_axis];
  const std::int64_t columns = shape[column_axis];
  Shape blocks = shape;
  blocks[row_axis] = ceil_div(rows, kBlockSide);
  blocks[column_axis] = ceil_div(columns, kBlockSide);
  const std::int64_t grain =
      items_per_task(std::min(rows, kBlockSide) * std::min(columns, kBlockSide));
  kernels::parallel_for(blocks.product(), grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t block = begin; block < end; ++block) {
      const float* source = kernel.x[0].data();
      float* target = kernel.y.data();
      Dims first = blocks;
      for (std::int64_t axis = row_axis, rest = block; axis >= 0; rest /= blocks[axis--]) {
        const bool is_cut = axis == row_axis || axis == column_axis;
        first[axis] = rest % blocks[axis] * (is_cut ? kBlockSide : 1);
        source += first[axis] * from[axis];
        target += first[axis] * layout.y[axis];
      }
      transpose(source, from[row_axis], target, layout.y[column_axis],
                std::min(kBlockSide, rows - first[row_axis]),
                std::min(kBlockSide, columns - first[column_axis]));
    }
  });
  return true;
}

}  // namespace reprise::detail::cpu
#endif
