// Element-wise kernels run tile by tile. Each function has just one loop, over contiguous arrays;
// an operand that is strided, broadcast or constant is staged through a tile that stays in L1.
#include "reprise/kernels/detail/elementwise.h"

#include <algorithm>

#include "cpu/elementwise/elementwise_loops.h"
#include "cpu/elementwise/elementwise_range.h"
#include "cpu/elementwise/transpose.h"
#include "cpu/runtime/support.h"

namespace reprise::detail {
namespace {

constexpr std::int64_t kTile = 512;
// Tiles end with the row if rows are at least this long, so that they are read in place.
constexpr std::int64_t kLongRow = 48;

/// One operand of a launch, presented as contiguous runs of elements.
class Staged {
 public:
  /// A substitute is flat, and starts at element `begin`.
  void bind(const View& view, const Shape& shape, const Strides& strides, std::byte* substitute,
            std::int64_t begin) {
    base_ = substitute != nullptr ? substitute : static_cast<std::byte*>(view.address);
    first_ = substitute != nullptr ? begin : 0;
    dtype_ = view.dtype;
    shape_ = &shape;
    strides_ = &strides;
    is_flat_ = is_contiguous(shape, strides);
  }

  void bind_constant(Scalar value, DType dtype, std::int64_t count) {
    base_ = nullptr;
    with_element_type(dtype, [&]<class T>(T) { std::fill_n(tile<T>(), count, value.as<T>()); });
  }

  const void* read(std::int64_t begin, std::int64_t count) {
    if (base_ == nullptr) return tile_;
    if (void* run = in_place(begin, count)) return run;
    transfer</*kToTile=*/true>(begin, count);
    return tile_;
  }

  /// Null unless these elements are neighbours in memory.
  void* in_place(std::int64_t begin, std::int64_t count) const {
    if (is_flat_) return base_ + (begin - first_) * size_of(dtype_);
    if (strides_->back() != 1 || begin % shape_->back() + count > shape_->back()) return nullptr;
    Dims position;
    return base_ + locate(begin, position) * size_of(dtype_);
  }

  template <class T = std::byte>
  T* tile() {
    return reinterpret_cast<T*>(tile_);
  }

  template <bool kToTile>
  void transfer(std::int64_t begin, std::int64_t count) {
    with_element_type(dtype_, [&]<class T>(T) {
      Dims position;
      T* memory = reinterpret_cast<T*>(base_);
      std::int64_t offset = locate(begin, position);
      const std::int64_t stride = strides_->back();
      for (T *staged = tile<T>(), *end = staged + count; staged < end;) {
        const std::int64_t run = std::min(end - staged, shape_->back() - position.back());
        if constexpr (!kToTile) {
          for (std::int64_t i = 0; i < run; ++i) memory[offset + i * stride] = staged[i];
        } else if (stride == 0) {
          std::fill_n(staged, run, memory[offset]);
        } else {
          for (std::int64_t i = 0; i < run; ++i) staged[i] = memory[offset + i * stride];
        }
        staged += run;
        offset = next_row(offset, position);
      }
    });
  }

 private:
  std::int64_t locate(std::int64_t element, Dims& position) const {
    position = *shape_;
    std::int64_t offset = 0;
    for (int axis = shape_->size() - 1; axis >= 0; --axis) {
      position[axis] = element % (*shape_)[axis];
      element /= (*shape_)[axis];
      offset += position[axis] * (*strides_)[axis];
    }
    return offset;
  }

  std::int64_t next_row(std::int64_t offset, Dims& position) const {
    for (int axis = shape_->size() - 1; axis > 0; --axis) {
      offset += (*strides_)[axis - 1] - position[axis] * (*strides_)[axis];
      position[axis] = 0;
      if (++position[axis - 1] < (*shape_)[axis - 1]) break;
    }
    return offset;
  }

  alignas(64) std::byte tile_[kTile * sizeof(std::int64_t)];
  std::byte* base_;
  std::int64_t first_;
  const Shape* shape_;
  const Strides* strides_;
  DType dtype_;
  bool is_flat_;
};

/// The common case, which needs neither a layout nor tiles.
bool run_if_contiguous(const Elementwise& kernel) {
  const cpu::ElementwiseLoop& loop = cpu::elementwise_loop(kernel.function);
  const auto is_flat = [](const View& view) { return view.defined() && view.is_contiguous(); };
  if (!is_flat(kernel.y) ||
      !std::all_of(kernel.x.begin(), kernel.x.begin() + loop.arity, is_flat)) {
    return false;
  }
  kernels::parallel_for(kernel.y.numel(), cpu::kGrain, [&](std::int64_t begin, std::int64_t end) {
    const void* x[kMaxArguments] = {};
    for (int i = 0; i < loop.arity; ++i) {
      x[i] = kernel.x[i].data<std::byte>() + begin * size_of(kernel.x[i].dtype);
    }
    loop.run(kernel.y.data<std::byte>() + begin * size_of(kernel.y.dtype), x, end - begin);
  });
  return true;
}

}  // namespace

void cpu::run_range(const Elementwise& kernel, const ElementwiseLayout& layout, std::int64_t begin,
                    std::int64_t end, const Substitutes& substitutes) {
  const cpu::ElementwiseLoop& loop = cpu::elementwise_loop(kernel.function);
  Staged result;
  Staged arguments[kMaxArguments];
  result.bind(kernel.y, layout.shape, layout.y, substitutes[0], begin);
  for (int i = 0; i < loop.arity; ++i) {
    if (kernel.x[i].defined()) {
      arguments[i].bind(kernel.x[i], layout.shape, layout.x[i], substitutes[1 + i], begin);
    } else {
      arguments[i].bind_constant(kernel.constant[i], loop.argument_types[i],
                                 std::min(kTile, end - begin));
    }
  }

  const std::int64_t row = layout.shape.back();
  for (std::int64_t count = 0; begin < end; begin += count) {
    count = std::min(kTile, end - begin);
    if (row >= kLongRow) count = std::min(count, row - begin % row);
    const void* x[kMaxArguments] = {};
    for (int i = 0; i < loop.arity; ++i) x[i] = arguments[i].read(begin, count);
    if (void* y = result.in_place(begin, count)) {
      loop.run(y, x, count);
    } else {
      loop.run(result.tile(), x, count);
      result.transfer</*kToTile=*/false>(begin, count);
    }
  }
}

void run(const Elementwise& kernel, CpuStream&) {
  if (run_if_contiguous(kernel)) return;
  const ElementwiseLayout layout = simplify(kernel);
  if (cpu::run_if_transposing(kernel, layout)) return;
  kernels::parallel_for(kernel.y.numel(), cpu::kGrain, [&](std::int64_t begin, std::int64_t end) {
    cpu::run_range(kernel, layout, begin, end);
  });
}

}  // namespace reprise::detail
