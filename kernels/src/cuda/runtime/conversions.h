// Copies of operands in another element type, for candidates that take only one.
#pragma once

#include <cstddef>

#include "cuda/runtime/alignment.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail::cuda {

/// Copies between float32 and bfloat16, in either direction.
inline void convert(const View& to, const View& from, CudaStream stream) {
  run(Elementwise{.function = fn::id<fn::Cast<float, float>>, .y = {to}, .x = {In{from}}}, stream);
}

/// Hands out room for such copies from the front of a scratch.
class Conversions {
 public:
  explicit Conversions(void* scratch) : first_(reinterpret_cast<std::uintptr_t>(scratch)) {}

  /// `view` with room of its own for `elements`, aligned as an allocation is.
  View take(View view, DType dtype, std::int64_t elements) {
    view.address = rest();
    view.dtype = dtype;
    bytes_ += round_up(elements * static_cast<std::int64_t>(size_of(dtype)), kAllocationAlignment);
    return view;
  }

  std::size_t bytes() const { return bytes_; }
  /// What follows the copies.
  void* rest() const {
    return reinterpret_cast<void*>(first_ + bytes_);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  std::uintptr_t first_;
  std::size_t bytes_ = 0;
};

}  // namespace reprise::detail::cuda
