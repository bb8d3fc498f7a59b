// Max, average and adaptive pooling: works out the windows, and launches the pooling kernels.
#include "reprise/nn/pooling.h"

#include <limits>

#include "ops/channel_layout.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/pooling.h"
#include "reprise/kernels/detail/precision_support.h"

namespace reprise {
namespace {

using detail::fail;
using detail::PoolAxis;
using detail::WindowAxis;
using Kind = detail::Pooling::Kind;

/// Positions are int32. This limit also keeps every product of two sizes from overflowing.
constexpr std::int64_t kMostPositions = std::numeric_limits<std::int32_t>::max();

/// One call of an op that pools the last `axes` axes of x.
class Call {
 public:
  Call(const char* op, const Tensor& x, int axes)
      : op_(op), x_(detail::without_bf16(x)), axes_(axes) {
    detail::require_floating(op, x, "the input");
    if (x.rank() != axes + 1 && x.rank() != axes + 2) {
      fail("{}: the input is {}, but must be [N, C, {}] or [C, {}].", op, x.shape(),
           axes == 1 ? "L" : "H, W", axes == 1 ? "L" : "H, W");
    }
    const std::int64_t positions = x.size(-1) * (axes == 1 ? 1 : x.size(-2));
    if (positions == 0 || positions > kMostPositions) {
      fail("{}: the input {} has {} positions, but must have from 1 to {}.", op, x.shape(),
           positions, kMostPositions);
    }
  }

  PoolAxis windows(int dim, WindowAxis window, bool ceil_mode, bool counts_padding = false) const {
    if (window.stride == 0) window.stride = window.size;
    for (const std::int64_t number : {window.size, window.stride, window.dilation}) {
      if (number >= 1 && number <= kMostPositions) continue;
      fail("{}: the kernel size {}, stride {} and dilation {} must be positive, and below 2^31.",
           op_, window.size, window.stride, window.dilation);
    }
    if (window.padding < 0 || window.padding > window.size / 2) {
      fail("{}: the padding is {}, but must be from 0 to half the kernel size {}.", op_,
           window.padding, window.size);
    }
    const std::int64_t inputs = x_.size(dim);
    const std::int64_t slack =
        inputs + 2 * window.padding - window.extent() + (ceil_mode ? window.stride - 1 : 0);
    if (slack < 0) {
      fail("{}: a window of {} does not fit the input {} with a padding of {}.", op_,
           window.extent(), x_.shape(), window.padding);
    }
    std::int64_t outputs = slack / window.stride + 1;
    if (window.input(outputs - 1, 0) >= inputs) --outputs;  // It would start after the end.
    return {inputs, outputs, window, false, counts_padding};
  }

  PoolAxis shares(int dim, std::int64_t outputs) const {
    if (outputs < 1 || outputs > kMostPositions) {
      fail("{}: the output size is {}, but must be positive, and below 2^31.", op_, outputs);
    }
    return {.inputs = x_.size(dim), .outputs = outputs, .adaptive = true};
  }

  /// Sequences leave `down` as it starts: one input for one output.
  Tensor pool(Kind kind, const PoolAxis& down, const PoolAxis& across) const {
    const int innermost = detail::innermost_axis(x_, x_.rank() - axes_);
    Shape shape = x_.shape();
    shape.back() = across.outputs;
    if (axes_ == 2) shape[shape.size() - 2] = down.outputs;
    const std::int64_t inner = innermost == detail::kNoAxis ? 1 : shape[innermost];
    const std::int64_t planes = x_.numel() / (down.inputs * across.inputs * inner);
    const Layout input{op_, x_.shape(), {planes, down.inputs, across.inputs, inner}, innermost};
    const Layout output{op_, shape, {planes, down.outputs, across.outputs, inner}, innermost};
    const detail::Pooling pooling{kind, down, across};

    const Tensor y = output.allocate(DType::float32, x_.device());
    const bool remembers = kind == Kind::max && detail::needs_gradient({&x_, 1});
    const Tensor chosen =
        remembers ? output.fold(output.allocate(DType::int32, y.device())) : Tensor();
    launch(op_, detail::Pool{output.fold(y), chosen, input.fold(x_), pooling});
    return Pooled{input, output, pooling, chosen}.with_gradient(y, x_);
  }

 private:
  struct Layout {
    const char* op;
    Shape shape, folded;
    int innermost;

    Strides strides() const { return detail::strides_with_innermost(shape, innermost); }
    Tensor allocate(DType dtype, Device device) const {
      return detail::allocate(op, shape, strides(), dtype, device);
    }
    /// x as the kernels see it. It is copied if it is laid out otherwise.
    Tensor fold(const Tensor& x) const {
      return detail::restride(detail::with_strides(op, x, strides()), folded,
                              detail::contiguous_strides(folded));
    }
  };

  /// Once its maxima are chosen, pooling is linear.
  struct Pooled {
    Layout input, output;
    detail::Pooling pooling;
    Tensor chosen;

    Tensor with_gradient(const Tensor& y, const Tensor& x) const {
      return detail::with_adjoint(input.op, y, x, [*this](const Tensor& dy) { return spread(dy); });
    }

    Tensor spread(const Tensor& dy) const {
      const Tensor dx = input.allocate(DType::float32, dy.device());
      launch(input.op, detail::PoolGradient{input.fold(dx), output.fold(dy), chosen, pooling,
                                            detail::narrows_activations(precision(), dy.device())});
      return detail::with_adjoint(input.op, dx, dy, [*this](const Tensor& x) { return again(x); });
    }

    Tensor again(const Tensor& x) const {
      const Tensor y = output.allocate(DType::float32, x.device());
      if (chosen.defined()) {
        const Tensor places = flatten(chosen, 1, 2);
        const Tensor picked = gather(flatten(input.fold(x), 1, 2), 1, clamp_min(places, 0));
        detail::copy_into(input.op, flatten(output.fold(y), 1, 2), where(places < 0, 0, picked));
      } else {
        launch(input.op, detail::Pool{output.fold(y), {}, input.fold(x), pooling});
      }
      return with_gradient(y, x);
    }
  };

  const char* op_;
  Tensor x_;
  int axes_;
};

}  // namespace

Tensor max_pool1d(const Tensor& x, std::int64_t kernel_size, const MaxPool1dOptions& options) {
  const Call call("max_pool1d", x, 1);
  const auto& [stride, padding, dilation, ceil_mode] = options;
  return call.pool(Kind::max, {},
                   call.windows(-1, {kernel_size, stride, padding, dilation}, ceil_mode));
}

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const MaxPool2dOptions& options) {
  const Call call("max_pool2d", x, 2);
  const auto& [stride, padding, dilation, ceil_mode] = options;
  const WindowAxis down{kernel_size.height, stride.height, padding.height, dilation.height};
  const WindowAxis across{kernel_size.width, stride.width, padding.width, dilation.width};
  return call.pool(Kind::max, call.windows(-2, down, ceil_mode),
                   call.windows(-1, across, ceil_mode));
}

Tensor avg_pool1d(const Tensor& x, std::int64_t kernel_size, const AvgPool1dOptions& options) {
  const Call call("avg_pool1d", x, 1);
  const auto& [stride, padding, ceil_mode, counts_padding] = options;
  return call.pool(Kind::average, {},
                   call.windows(-1, {kernel_size, stride, padding}, ceil_mode, counts_padding));
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const AvgPool2dOptions& options) {
  const Call call("avg_pool2d", x, 2);
  const auto& [stride, padding, ceil_mode, counts_padding] = options;
  const WindowAxis down{kernel_size.height, stride.height, padding.height};
  const WindowAxis across{kernel_size.width, stride.width, padding.width};
  return call.pool(Kind::average, call.windows(-2, down, ceil_mode, counts_padding),
                   call.windows(-1, across, ceil_mode, counts_padding));
}

Tensor adaptive_max_pool1d(const Tensor& x, std::int64_t output_size) {
  const Call call("adaptive_max_pool1d", x, 1);
  return call.pool(Kind::max, {}, call.shares(-1, output_size));
}

Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size) {
  const Call call("adaptive_max_pool2d", x, 2);
  return call.pool(Kind::max, call.shares(-2, output_size.height),
                   call.shares(-1, output_size.width));
}

// The mean of a whole plane is a reduction, whose kernels share it among lanes.

Tensor adaptive_avg_pool1d(const Tensor& x, std::int64_t output_size) {
  const Call call("adaptive_avg_pool1d", x, 1);
  if (output_size == 1) return mean(x, {-1}, {.keepdim = true});
  return call.pool(Kind::average, {}, call.shares(-1, output_size));
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  const Call call("adaptive_avg_pool2d", x, 2);
  if (output_size == 1) return mean(x, {-2, -1}, {.keepdim = true});
  return call.pool(Kind::average, call.shares(-2, output_size.height),
                   call.shares(-1, output_size.width));
}

}  // namespace reprise
