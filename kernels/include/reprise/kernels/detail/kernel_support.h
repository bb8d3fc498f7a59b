// The type aliases and the dtype dispatch that the library's own kernels share.
#pragma once

#include "reprise/kernels/kernel.h"

namespace reprise::detail {

using kernels::Cost;
using kernels::CpuStream;
using kernels::CudaStream;
using kernels::In;
using kernels::InOut;
using kernels::Out;
using kernels::Prepared;
using kernels::View;

template <class... Views>
std::int64_t bytes_of(const Views&... views) {
  return (views.bytes() + ...);
}

/// Calls `function` with a zero of an index tensor's type, int32 or int64.
template <class Function>
void with_index_type(DType dtype, Function&& function) {
  dtype == DType::int32 ? function(std::int32_t{}) : function(std::int64_t{});
}

/// Calls `function` with a zero of the type that reductions work in, float32 or int64.
template <class Function>
void with_wide_type(DType dtype, Function&& function) {
  dtype == DType::float32 ? function(float{}) : function(std::int64_t{});
}

}  // namespace reprise::detail
