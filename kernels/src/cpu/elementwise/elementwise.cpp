// Element-wise kernels run tile by tile. Each function has a loop over contiguous arrays;
// an operand that is strided, broadcast, constant or bfloat16 is staged through a tile in L1.
//
// A tile is a small matrix. Its columns run along y's innermost axis. Its rows run along the next
// one or, where an argument is transposed, along that argument's innermost axis.
#include "reprise/kernels/detail/elementwise.h"

#include <algorithm>
#include <numeric>

#include "cpu/elementwise/block_copy.h"
#include "cpu/elementwise/elementwise_loops.h"
#include "cpu/elementwise/elementwise_range.h"
#include "cpu/runtime/support.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace {

constexpr std::int64_t kTile = 1024;
// Rows at least this long are read in place, one at a time, rather than copied together.
constexpr std::int64_t kLongRow = 48;
constexpr std::int64_t kTransposedSide = 64;
constexpr std::int64_t kVectorFloats = 16;

struct TileShape {
  std::int64_t rows, columns;
};

/// One operand of a launch, presented as contiguous tiles.
class Staged {
 public:
  /// A substitute is flat, and starts at element `begin`.
  void bind(const View& view, const Strides& strides, int row_axis, std::byte* substitute,
            std::int64_t begin) {
    size_ = size_of(view.dtype);
    is_bf16_ = view.dtype == DType::bfloat16;
    base_ = substitute != nullptr ? substitute : static_cast<std::byte*>(view.address);
    first_ = substitute != nullptr ? begin : 0;
    strides_ = &strides;
    row_stride_ = row_axis < 0 ? 0 : strides[row_axis];
    column_stride_ = strides.back();
  }

  void bind_constant(Scalar value, DType dtype, std::int64_t count) {
    with_element_type(dtype, [&]<class T>(T) {
      T number = value.as<T>();
      cpu::copy_block({tile_, 0, 1}, {reinterpret_cast<std::byte*>(&number), 0, 0}, 1, count,
                      sizeof(T));
    });
  }

  /// Whether several rows together need a copy that no later tile can use again.
  bool has_gaps(std::int64_t row) const {
    return base_ != nullptr && column_stride_ != 0 && row_stride_ != 0 && !is_dense({2, row});
  }
  bool is_dense(TileShape shape) const {
    return column_stride_ == 1 && (shape.rows == 1 || row_stride_ == shape.columns);
  }

  /// How far apart a row's elements are, if they are floats in memory. Otherwise -1.
  std::int64_t step() const { return base_ != nullptr && !is_bf16_ ? column_stride_ : -1; }

  cpu::StridedBlock at(const Dims& position) const {
    std::int64_t offset = -first_;
    for (int axis = 0; axis < position.size(); ++axis) offset += position[axis] * (*strides_)[axis];
    return {base_ + offset * static_cast<std::int64_t>(size_), row_stride_, column_stride_};
  }

  const void* read(const Dims& position, TileShape shape) {
    if (base_ == nullptr) return tile_;
    const cpu::StridedBlock block = at(position);
    if (is_dense(shape)) return loaded(block.data, shape);
    // A broadcast operand often has the same tile as before.
    if (block.data != staged_ || shape.columns != held_.columns || shape.rows > held_.rows) {
      cpu::copy_block(tile(shape), block, shape.rows, shape.columns, size_);
      staged_ = block.data;
      held_ = shape;
    }
    return loaded(tile_, shape);
  }

  /// Where a loop is to write the tile for `target`, before `write` takes it there.
  void* room_for(const cpu::StridedBlock& target, TileShape shape) {
    if (is_bf16_) return floats();
    return is_dense(shape) ? target.data : tile_;
  }

  void write(const cpu::StridedBlock& target, TileShape shape, const void* values) {
    std::byte* dense = is_dense(shape) ? target.data : tile_;
    if (is_bf16_) {
      cpu::narrow(static_cast<const float*>(values), reinterpret_cast<BFloat16*>(dense),
                  shape.rows * shape.columns);
    }
    if (!is_dense(shape)) cpu::copy_block(target, tile(shape), shape.rows, shape.columns, size_);
  }

  std::size_t size() const { return size_; }

 private:
  cpu::StridedBlock tile(TileShape shape) { return {tile_, shape.columns, 1}; }
  /// The half of the tile that bfloat16 leaves free.
  float* floats() { return reinterpret_cast<float*>(tile_) + kTile; }

  const void* loaded(const std::byte* dense, TileShape shape) {
    if (!is_bf16_) return dense;
    cpu::widen(reinterpret_cast<const BFloat16*>(dense), floats(), shape.rows * shape.columns);
    return floats();
  }

  alignas(cpu::kCacheLine) std::byte tile_[kTile * sizeof(std::int64_t)];
  std::byte* base_ = nullptr;  // Null for a constant.
  const std::byte* staged_ = nullptr;
  TileShape held_{};
  const Strides* strides_ = nullptr;
  std::int64_t first_ = 0, row_stride_ = 0, column_stride_ = 0;
  std::size_t size_ = 0;
  bool is_bf16_ = false;
};

/// Computes tiles of a launch, at most `count` elements at a time.
class Tiler {
 public:
  Tiler(const Elementwise& kernel, const ElementwiseLayout& layout, int row_axis,
        std::int64_t count, const cpu::Substitutes& substitutes = {}, std::int64_t begin = 0)
      : loop_(cpu::elementwise_loop(kernel.function)),
        keeps_values_(kernel.function == fn::id<fn::Cast<float, float>> && kernel.x[0].defined()),
        copies_(keeps_values_ && kernel.x[0].dtype == kernel.y.dtype),
        narrows_(keeps_values_ && kernel.y.dtype == DType::bfloat16) {
    result_.bind(kernel.y, layout.y, row_axis, substitutes[0], begin);
    for (int i = 0; i < loop_.arity; ++i) {
      if (kernel.x[i].defined()) {
        arguments_[i].bind(kernel.x[i], layout.x[i], row_axis, substitutes[1 + i], begin);
      } else {
        arguments_[i].bind_constant(kernel.constant[i], loop_.argument_types[i],
                                    std::min(kTile, count));
      }
    }
    if (loop_.run_with_single[0] == nullptr || layout.shape.back() < kLongRow ||
        result_.step() != 1)
      return;
    for (const int i : {0, 1}) {
      if (arguments_[i].step() == 0 && arguments_[1 - i].step() == 1) single_ = i;
    }
  }

  bool copies() const { return copies_; }
  /// What needs no staging takes tiles of any size.
  bool stages() const { return !copies_ && single_ < 0; }

  bool joins_rows(std::int64_t row) const {
    const auto has_gaps = [&](const Staged& operand) { return operand.has_gaps(row); };
    return row < kLongRow || !stages() ||
           (!has_gaps(result_) && std::none_of(arguments_, arguments_ + loop_.arity, has_gaps));
  }

  void compute(const Dims& position, TileShape shape) {
    const cpu::StridedBlock y = result_.at(position);
    if (copies_) {
      return cpu::copy_block(y, arguments_[0].at(position), shape.rows, shape.columns,
                             result_.size());
    }
    if (single_ >= 0) return compute_with_single(y, position, shape);
    const void* x[kMaxArguments] = {};
    for (int i = 0; i < loop_.arity; ++i) x[i] = arguments_[i].read(position, shape);
    if (narrows_) return result_.write(y, shape, x[0]);
    void* values = result_.room_for(y, shape);
    loop_.run(values, x, shape.rows * shape.columns);
    result_.write(y, shape, values);
  }

 private:
  void compute_with_single(const cpu::StridedBlock& y, const Dims& position, TileShape shape) {
    const cpu::StridedBlock a = arguments_[0].at(position), b = arguments_[1].at(position);
    for (std::int64_t i = 0; i < shape.rows; ++i) {
      const auto row = [i](const cpu::StridedBlock& block) {
        return reinterpret_cast<float*>(block.data) + i * block.row_stride;
      };
      const void* x[] = {row(a), row(b)};
      loop_.run_with_single[single_](row(y), x, shape.columns);
    }
  }

  Staged result_;
  Staged arguments_[kMaxArguments];
  const cpu::ElementwiseLoop& loop_;
  bool keeps_values_, copies_, narrows_;
  int single_ = -1;  // The argument that has one number for each row, and is not staged.
};

Dims position_of(std::int64_t element, const Shape& shape) {
  Dims position = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    position[axis] = element % shape[axis];
    element /= shape[axis];
  }
  return position;
}

void advance(Dims& position, const Shape& shape, int axis, std::int64_t count) {
  for (position[axis] += count; axis > 0 && position[axis] == shape[axis]; ++position[--axis]) {
    position[axis] = 0;
  }
}

/// The common case, which needs neither a layout nor tiles.
bool run_if_contiguous(const Elementwise& kernel) {
  const cpu::ElementwiseLoop& loop = cpu::elementwise_loop(kernel.function);
  const auto is_flat = [](const View& view) { return view.defined() && view.is_contiguous(); };
  if (!is_flat(kernel.y) || kernel.has_bf16() ||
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

/// Tiles lie across the two innermost axes, so that both layouts move whole cache lines.
void run_transposing(const Elementwise& kernel, const ElementwiseLayout& layout, int row_axis) {
  const Shape& shape = layout.shape;
  const int last = shape.size() - 1;
  const std::int64_t columns = std::min(shape[last], kTransposedSide);
  const std::int64_t rows = std::min(shape[row_axis], kTransposedSide);
  Shape blocks = shape;
  blocks[row_axis] = ceil_div(shape[row_axis], rows);
  blocks[last] = ceil_div(shape[last], columns);
  const auto run_blocks = [&](std::int64_t begin, std::int64_t end) {
    Tiler tiler(kernel, layout, row_axis, rows * columns);
    const std::int64_t step = tiler.copies() ? rows : cpu::power_of_two_below(kTile / columns);
    for (Dims block = position_of(begin, blocks); begin < end;
         ++begin, advance(block, blocks, last, 1)) {
      Dims position = block;
      position[row_axis] *= rows;
      position[last] *= columns;
      const std::int64_t width = std::min(columns, shape[last] - position[last]);
      const std::int64_t last_row = std::min(shape[row_axis], position[row_axis] + rows);
      for (; position[row_axis] < last_row; position[row_axis] += step) {
        tiler.compute(position, {std::min(step, last_row - position[row_axis]), width});
      }
    }
  };
  kernels::parallel_for(blocks.product(), cpu::items_per_task(rows * columns), run_blocks);
}

}  // namespace

void cpu::run_range(const Elementwise& kernel, const ElementwiseLayout& layout, std::int64_t begin,
                    std::int64_t end, const Substitutes& substitutes) {
  const Shape& shape = layout.shape;
  const int last = shape.size() - 1;
  const std::int64_t row = shape[last];
  Tiler tiler(kernel, layout, last - 1, end - begin, substitutes, begin);
  const std::int64_t most = tiler.stages() ? kTile : end - begin;
  std::int64_t most_rows = last > 0 && tiler.joins_rows(row) ? most / row : 0;
  // Whole vectors leave a loop no tail.
  const std::int64_t rows_for_vectors = kVectorFloats / std::gcd(row, kVectorFloats);
  if (most_rows > rows_for_vectors) most_rows -= most_rows % rows_for_vectors;
  for (Dims position = position_of(begin, shape); begin < end;) {
    if (most_rows > 1 && position[last] == 0 && end - begin >= row) {
      std::int64_t rows = std::min(most_rows, shape[last - 1] - position[last - 1]);
      if (rows * row > end - begin) rows = (end - begin) / row;
      tiler.compute(position, {rows, row});
      advance(position, shape, last - 1, rows);
      begin += rows * row;
    } else {
      const std::int64_t columns = std::min({most, row - position[last], end - begin});
      tiler.compute(position, {1, columns});
      advance(position, shape, last, columns);
      begin += columns;
    }
  }
}

void run(const Elementwise& kernel, CpuStream&) {
  if (kernel.y.numel() == 0 || run_if_contiguous(kernel)) return;
  const ElementwiseLayout layout = simplify(kernel);
  if (const int axis = transposed_axis(layout); axis >= 0)
    return run_transposing(kernel, layout, axis);
  // Each task stages its operands anew, so a large launch takes longer ones.
  constexpr std::int64_t kTasksPerThread = 8;
  const std::int64_t grain =
      round_up(ceil_div(kernel.y.numel(), kTasksPerThread * num_threads()), cpu::kGrain);
  kernels::parallel_for(kernel.y.numel(), grain, [&](std::int64_t begin, std::int64_t end) {
    cpu::run_range(kernel, layout, begin, end);
  });
}

}  // namespace reprise::detail
