// The element-wise kernel, with broadcasting by strides, and the coalescing of its axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/detail/narrowing.h"

namespace reprise::detail {

inline constexpr int kMaxArguments = 4;

/// y = function(arguments...), element by element.
///
/// Every operand has y's shape, any strides, and the type that the function takes at that place.
/// An argument without a view is the constant at the same place. y may be one of the arguments,
/// but overlaps none otherwise. Where the function has a float, the operand may be bfloat16.
struct Elementwise {
  static constexpr const char* kName = "elementwise";
  int function = 0;  ///< fn::id<F>
  Out y;
  std::array<In, kMaxArguments> x;
  std::array<Scalar, kMaxArguments> constant;
  REPRISE_FIELDS(function, y, x, constant)

  Narrowables narrowable() const;
  Cost cost() const { return {.flops = y.numel(), .bytes = bytes_of(y, x[0], x[1], x[2], x[3])}; }

  bool has_bf16() const {
    const auto is_bf16 = [](const View& view) { return view.dtype == DType::bfloat16; };
    return is_bf16(y) || std::any_of(x.begin(), x.end(), is_bf16);
  }
};

/// An `Elementwise` launch with as few axes as its strides allow, at least one, ordered so that y
/// is written front to back. Constants have zero strides.
struct ElementwiseLayout {
  Shape shape;
  Strides y;
  std::array<Strides, kMaxArguments> x;
};

ElementwiseLayout simplify(const Elementwise& kernel);

/// The innermost axis of the first argument that is transposed against y, or -1.
int transposed_axis(const ElementwiseLayout& layout);

void run(const Elementwise& kernel, CpuStream& stream);
void run(const Elementwise& kernel, CudaStream& stream);

}  // namespace reprise::detail
