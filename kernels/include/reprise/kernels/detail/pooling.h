// Max and average pooling of a contiguous float32 [outer, height, width, inner]. The planes are
// `outer` in a contiguous image, and the batch or the channels are `inner` where they are
// innermost.
#pragma once

#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"
#include "reprise/kernels/detail/window.h"

namespace reprise::detail {

/// Which inputs of one axis go to which outputs.
struct PoolAxis {
  std::int64_t inputs = 1, outputs = 1;
  WindowAxis window;
  bool adaptive = false;        ///< The outputs share the inputs evenly, and `window` is unused.
  bool counts_padding = false;  ///< In the divisor of an average.
  REPRISE_FIELDS(inputs, outputs, window, adaptive, counts_padding)

  struct Span {
    std::int64_t first, count;
  };

  /// The inputs of an output, without the padding. They are `window.dilation` apart.
  REPRISE_HOST_DEVICE Span inputs_of(std::int64_t output) const {
    if (adaptive) return share(output, outputs, inputs);
    std::int64_t first = window.input(output, 0);
    std::int64_t count = window.size;
    for (; count > 0 && first < 0; --count) first += window.dilation;
    while (count > 0 && first + (count - 1) * window.dilation >= inputs) --count;
    return {first, count};
  }

  /// The outputs whose extent holds an input. With dilation, some of them skip it.
  REPRISE_HOST_DEVICE Span outputs_of(std::int64_t input) const {
    if (adaptive) return share(input, inputs, outputs);
    const std::int64_t place = input + window.padding;
    const std::int64_t first =
        place < window.extent() ? 0 : (place - window.extent()) / window.stride + 1;
    const std::int64_t end = place / window.stride < outputs ? place / window.stride + 1 : outputs;
    return {first, end > first ? end - first : 0};
  }

  /// This axis's factor of the weight that each input has in an average.
  REPRISE_HOST_DEVICE float weight_in(std::int64_t output) const {
    const std::int64_t room = inputs + window.padding - window.input(output, 0);
    const std::int64_t with_padding = room < window.size ? room : window.size;
    return 1 / static_cast<float>(counts_padding ? with_padding : inputs_of(output).count);
  }

  /// What one of `parts` equal parts overlaps of `whole` things.
  REPRISE_HOST_DEVICE static Span share(std::int64_t part, std::int64_t parts, std::int64_t whole) {
    const std::int64_t first = part * whole / parts;
    return {first, ((part + 1) * whole + parts - 1) / parts - first};
  }
};

struct Pooling {
  enum class Kind : std::uint8_t { max, average };

  Kind kind = Kind::max;
  PoolAxis down, across;
  REPRISE_FIELDS(kind, down, across)
};

/// A maximum is that of the last NaN, or else of the first of the largest.
struct Pool {
  static constexpr const char* kName = "pool";
  Out y;
  Out chosen;  ///< Optional int32, like y: each maximum's row * width + column, or -1 if it has
               ///< none.
  In x;
  Pooling pooling;
  REPRISE_FIELDS(y, chosen, x, pooling)

  Narrowables narrowable() const { return {{&y}, {&x}}; }
  Cost cost() const { return {.flops = x.numel(), .bytes = bytes_of(y, chosen, x)}; }
};

/// Each input gathers from its outputs in order, so the result repeats.
struct PoolGradient {
  static constexpr const char* kName = "pool_gradient";
  Out dx;
  In dy;
  In chosen;  ///< Given for maxima.
  Pooling pooling;
  bool rounds = false;  ///< For a GPU: whether both gradients are rounded to bfloat16.
  REPRISE_FIELDS(dx, dy, chosen, pooling, rounds)

  Narrowables narrowable() const {
    return {{&dx, in_registers_if(rounds)}, {&dy, in_registers_if(rounds)}};
  }
  Cost cost() const { return {.flops = dx.numel(), .bytes = bytes_of(dx, dy, chosen)}; }
};

Prepared prepare(const Pool& kernel, CpuStream& stream);
void run(const Pool& kernel, CpuStream& stream);
void run(const Pool& kernel, CudaStream& stream);
Prepared prepare(const PoolGradient& kernel, CpuStream& stream);
void run(const PoolGradient& kernel, CpuStream& stream);
void run(const PoolGradient& kernel, CudaStream& stream);

}  // namespace reprise::detail
