// Convolution (as cross-correlation) in float32, with a dense or a pruned filter.
//
// Images have the shape [batch, channels, height, width] and leave no gaps. On the CPU the batch is
// innermost: [channels][height][width][batch]. On a GPU the channels are, as tensor cores need:
// [batch][height][width][channels], and dense filters are laid out likewise. All else is
// contiguous. No image is empty, and no operand has 2^31 elements.
#pragma once

#include <cmath>
#include <vector>

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/detail/several.h"
#include "reprise/kernels/detail/window.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

/// The arithmetic of one pass, in which each of `weights` meets each position of the output.
inline std::int64_t conv_flops(const View& output, std::int64_t weights) {
  return 2 * weights * (output.numel() / output.shape[1]);
}

inline constexpr int kNoAxis = -1;

/// The strides of a contiguous tensor but for `axis`, which is innermost.
inline Strides strides_with_innermost(const Shape& shape, int axis) {
  if (axis == kNoAxis) return contiguous_strides(shape);
  Shape others = shape;
  others.erase(axis);
  others.push_back(shape[axis]);
  Strides strides = contiguous_strides(others);
  strides.erase(strides.size() - 1);
  strides.insert(axis, 1);
  return strides;
}

inline Strides channels_last_strides(const Shape& shape) {
  return strides_with_innermost(shape, 1);
}

/// The images and filters of a dense pass, if they are rounded to bfloat16 whichever kernel runs.
inline Narrowables rounded_in_convolution(Precision precision,
                                          std::initializer_list<const View*> operands) {
  const Device device = (*operands.begin())->device;
  if (!narrows_activations(precision, device)) return {};
  Narrowables rounded;
  std::int64_t elements = 0;
  for (const View* operand : operands) {
    rounded.push_back({operand, Rounding::by_copy});
    elements += operand->numel();
  }
  return elements >= kLeastElementsToNarrow ? rounded : Narrowables();
}

/// y = activation(conv(x, weight) + bias)
struct Conv {
  static constexpr const char* kName = "conv";
  Out y;
  In x;
  In weight;  ///< [out, in / groups, window.down.size, window.across.size]
  In bias;    ///< Optional [out].
  Window window;
  std::int64_t groups = 1;
  Activation activation = Activation::none;
  Precision precision = Precision::fp32;
  REPRISE_FIELDS(y, x, weight, bias, window, groups, activation, precision)

  Narrowables narrowable() const { return rounded_in_convolution(precision, {&y, &x, &weight}); }
  Cost cost() const {
    return {conv_flops(y, weight.numel()),
            bytes_of(y, x, weight, bias) + bytes_of_copies(narrowable())};
  }
  std::vector<const In*> weights() const { return {&weight}; }
};

/// A convolution with what follows it in a plan for the CPU, in this order. Each part is optional.
struct FusedConv {
  static constexpr const char* kName = "conv";
  Conv conv;
  In mean, variance, weight, bias;  ///< [out]: a batch norm by given statistics.
  float eps = 0;
  In residual;  ///< Laid out as the result, and added to it.
  float low = -INFINITY, high = INFINITY;
  REPRISE_FIELDS(conv, mean, variance, weight, bias, eps, residual, low, high)

  Cost cost() const { return {conv.cost().flops, conv.cost().bytes + residual.bytes()}; }
  std::vector<const In*> weights() const { return conv.weights(); }
};

/// The gradients of conv(x, weight). At least one of the two is asked for.
struct ConvGradient {
  static constexpr const char* kName = "conv_gradient";
  Out dx, dweight;
  In dy;
  In x;       ///< Given with `dweight`.
  In weight;  ///< Given with `dx`.
  Window window;
  std::int64_t groups = 1;
  Precision precision = Precision::fp32;
  REPRISE_FIELDS(dx, dweight, dy, x, weight, window, groups, precision)

  Narrowables narrowable() const {
    return rounded_in_convolution(precision, {&dy, &dx, &dweight, &x, &weight});
  }
  Cost cost() const {
    return {conv_flops(dy, dweight.numel() + weight.numel()),
            bytes_of(dx, dweight, dy, x, weight) + bytes_of_copies(narrowable())};
  }
};

/// Which entries of a filter are kept, the filter being seen as a matrix [out, in * taps]. The
/// indices are int32 and in range, no entry occurs twice, and there is at least one. GPUs read it.
struct FilterPattern {
  In offsets;         ///< [out + 1]: CSR.
  In rows, columns;   ///< [entries], with the columns ascending within a row.
  In column_offsets;  ///< [in * taps + 1]: CSR of the transpose.
  In column_rows;     ///< [entries] of the transpose, ascending within a column.
  In column_order;    ///< [entries]: where in `values` each entry of the transpose is.
  REPRISE_FIELDS(offsets, rows, columns, column_offsets, column_rows, column_order)
};

/// A GPU's dense filter, with the kept entries and zeros elsewhere.
struct SpreadEntries {
  static constexpr const char* kName = "spread_entries";
  Out filter;
  In values;
  FilterPattern pattern;
  REPRISE_FIELDS(filter, values, pattern)

  Narrowables narrowable() const { return {{&filter}}; }
  Cost cost() const { return {.bytes = bytes_of(filter, values, pattern.columns)}; }
};

/// The kept entries of a GPU's dense filter.
struct PickEntries {
  static constexpr const char* kName = "pick_entries";
  Out values;
  In filter;
  FilterPattern pattern;
  REPRISE_FIELDS(values, filter, pattern)

  Narrowables narrowable() const { return {{&filter}}; }
  Cost cost() const { return {.bytes = bytes_of(values, values, pattern.rows, pattern.columns)}; }
};

/// The candidate for `SparseConv` that is `SpreadEntries` and then `Conv`.
inline constexpr const char* kMaskedConv = "conv_masked";

/// How the CPU divides a sparse pass: see cpu/conv/sparse_layout.h.
struct SparseTiling {
  std::int64_t rows = 1, columns = 1;  ///< The positions of a tile.
  std::int64_t vectors = 1;            ///< At each position.
  std::int64_t block = 1;              ///< The channels that are read at a time.
  std::int64_t parts = 1;              ///< Among which the channels that are written are shared.
  REPRISE_FIELDS(rows, columns, vectors, block, parts)

  auto operator<=>(const SparseTiling&) const = default;
};

/// What the CPU reads in place of a FilterPattern: the entries in the order in which it takes them.
struct SparseSchedule {
  SparseTiling tiling;
  In words;
  REPRISE_FIELDS(tiling, words)
};

/// `Conv` with only the kept entries. A linear layer is one of 1x1 images. A GPU takes one group;
/// on the CPU the schedule has each entry's channels, whatever its group.
struct SparseConv {
  static constexpr const char* kName = "sparse_conv";
  Out y;
  In x;
  In values;  ///< [entries], in row-major order.
  In bias;    ///< Optional [out].
  FilterPattern pattern;
  SparseSchedule schedule;
  Window window;
  Activation activation = Activation::none;
  Precision precision = Precision::fp32;
  REPRISE_FIELDS(y, x, values, bias, pattern, schedule, window, activation, precision)

  Cost cost() const {
    return {conv_flops(y, values.numel()), bytes_of(y, x, values, values, bias)};
  }
};

/// The gradients of the input and of the kept entries. At least one of the two is asked for.
struct SparseConvGradient {
  static constexpr const char* kName = "sparse_conv_gradient";
  Out dx, dvalues;
  In dy;
  In x;       ///< Given with `dvalues`.
  In values;  ///< Given with `dx`.
  FilterPattern pattern;
  SparseSchedule schedule;
  Window window;
  Precision precision = Precision::fp32;
  REPRISE_FIELDS(dx, dvalues, dy, x, values, pattern, schedule, window, precision)

  Cost cost() const {
    return {conv_flops(dy, dvalues.numel() + values.numel()),
            bytes_of(dx, dvalues, dvalues, dy, x, values, values)};
  }
};

Prepared prepare(const Conv& kernel, CpuStream& stream);
void pack(const Conv& kernel, float* to);
void run(const Conv& kernel, CpuStream& stream);
Prepared prepare(const FusedConv& kernel, CpuStream& stream);
inline void pack(const FusedConv& kernel, float* to) { pack(kernel.conv, to); }
void run(const FusedConv& kernel, CpuStream& stream);
Prepared prepare(const ConvGradient& kernel, CpuStream& stream);
void run(const ConvGradient& kernel, CpuStream& stream);
void run(const SparseConv& kernel, CpuStream& stream);
Prepared prepare(const SparseConvGradient& kernel, CpuStream& stream);
void run(const SparseConvGradient& kernel, CpuStream& stream);

Prepared prepare(const Conv& kernel, CudaStream& stream);
void run(const Conv& kernel, CudaStream& stream);
Prepared prepare(const ConvGradient& kernel, CudaStream& stream);
void run(const ConvGradient& kernel, CudaStream& stream);
Prepared prepare(const SparseConv& kernel, CudaStream& stream);
void run(const SparseConv& kernel, CudaStream& stream);
Prepared prepare(const SparseConvGradient& kernel, CudaStream& stream);
void run(const SparseConvGradient& kernel, CudaStream& stream);
void run(const SpreadEntries& kernel, CudaStream& stream);
void run(const PickEntries& kernel, CudaStream& stream);
void run(const Several<SpreadEntries>& kernel, CudaStream& stream);
void run(const Several<PickEntries>& kernel, CudaStream& stream);

}  // namespace reprise::detail
