// Many small strided copies, batched into one launch.
//
// Each copy has a run of blocks, and a thread moves one element. These copies rearrange weights and
// states, which are small, so what counts is that they share a launch.
#include "cuda/elementwise/strided_copy.h"

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/views.h"

namespace reprise::detail::cuda {
namespace {

constexpr int kAxes = 3;
/// This many copies fit in the 4 KB of arguments.
constexpr int kCopiesPerLaunch = 24;

struct Strided {
  float* data;
  std::int64_t strides[kAxes];

  __device__ float& at(std::int64_t plane, std::int64_t row, std::int64_t column) const {
    return data[plane * strides[0] + row * strides[1] + column * strides[2]];
  }
};

struct CopySlot {
  Strided to, from;
  Divider rows, columns;
  std::int64_t size;
  std::int64_t first_block;
};

struct CopySlots {
  int count;
  CopySlot at[kCopiesPerLaunch];
};

__global__ void copy_slots(CopySlots slots) {
  const std::int64_t block = blockIdx.x;
  int index = 0;
  while (index + 1 < slots.count && slots.at[index + 1].first_block <= block) ++index;
  const CopySlot slot = slots.at[index];
  std::int64_t plane = thread_index() - slot.first_block * kBlockThreads;
  if (plane >= slot.size) return;
  const std::int64_t column = slot.columns.peel(plane);
  const std::int64_t row = slot.rows.peel(plane);
  slot.to.at(plane, row, column) = slot.from.data != nullptr ? slot.from.at(plane, row, column) : 0;
}

View with_three_axes(View view) {
  while (view.shape.size() < kAxes) view = repeated(view, 1);
  return view;
}

Strided strided(View view, bool reverses) {
  if (!view.defined()) return {};
  if (reverses) {
    view.address = narrowed(view, 0, view.shape[0] - 1, 1).address;
    view.strides[0] = -view.strides[0];
  }
  view = with_three_axes(view);
  return {floats_of(view), {view.strides[0], view.strides[1], view.strides[2]}};
}

}  // namespace

void copy_strided(std::span<const StridedCopy> copies, const CudaStream& stream) {
  for (auto copy = copies.begin(); copy != copies.end();) {
    CopySlots slots{};
    Grid grid;
    for (; copy != copies.end() && slots.count < kCopiesPerLaunch; ++copy) {
      if (copy->to.numel() == 0) continue;
      const Shape shape = with_three_axes(copy->to).shape;
      slots.at[slots.count++] = {.to = strided(copy->to, false),
                                 .from = strided(copy->from, copy->reverses),
                                 .rows = Divider(shape[1]),
                                 .columns = Divider(shape[2]),
                                 .size = shape.product(),
                                 .first_block = grid.blocks};
      grid.blocks += threads(shape.product()).blocks;
    }
    enqueue(copy_slots, grid, stream, slots);
  }
}

void clear(const View& view, const CudaStream& stream) {
  check(cudaMemsetAsync(view.address, 0, view.numel() * sizeof(float), stream.handle), stream.op,
        "cudaMemsetAsync");
}

}  // namespace reprise::detail::cuda
