// Copies of operands in another element type, for candidates that take only one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "cuda/runtime/alignment.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail::cuda {

/// Copies between float32 and bfloat16, in either direction.
inline void convert(const View& to, const View& from, CudaStream stream) {
  run(Elementwise{.function = fn::id<fn::Cast<float, float>>, .y = {to}, .x = {In{from}}}, stream);
}

/// Replaces a kernel's operands by copies at the front of a scratch.
class Conversions {
 public:
  explicit Conversions(void* scratch) : first_(reinterpret_cast<std::uintptr_t>(scratch)) {}

  /// Points `operand` at room of its own, aligned as an allocation is.
  template <class Operand>
  void replace(Operand& operand, DType dtype, const Strides& strides) {
    Copy& copy = copies_.emplace_back(Copy{operand, operand, std::is_same_v<Operand, Out>});
    operand.address = rest();
    operand.dtype = dtype;
    operand.strides = strides;
    copy.own = operand;
    std::int64_t elements = 1;
    for (int axis = 0; axis < strides.size(); ++axis) {
      std::int64_t& size = copy.own.shape[axis];
      if (strides[axis] == 0) size = copy.given.shape[axis] = std::min<std::int64_t>(size, 1);
      elements = std::max(elements, size * strides[axis]);
    }
    bytes_ += round_up(elements * static_cast<std::int64_t>(size_of(dtype)), kAllocationAlignment);
  }

  /// For an operand without gaps. It stays as it is if it is left out, or has the type.
  template <class Operand>
  void give_type(Operand& operand, DType dtype) {
    if (operand.defined() && operand.dtype != dtype) replace(operand, dtype, operand.strides);
  }

  /// Fills the copies of what is read, calls `run(stream)`, and copies the results back.
  template <class Run>
  void around(CudaStream stream, const Run& run) const {
    stream.scratch = rest();
    for (const Copy& copy : copies_) {
      if (!copy.is_result) convert(copy.own, copy.given, stream);
    }
    run(stream);
    for (const Copy& copy : copies_) {
      if (copy.is_result) convert(copy.given, copy.own, stream);
    }
  }

  std::size_t bytes() const { return bytes_; }

 private:
  struct Copy {
    View given, own;
    bool is_result;
  };

  void* rest() const {
    return reinterpret_cast<void*>(first_ + bytes_);  // NOLINT(performance-no-int-to-ptr)
  }

  std::uintptr_t first_;
  std::size_t bytes_ = 0;
  std::vector<Copy> copies_;
};

}  // namespace reprise::detail::cuda
