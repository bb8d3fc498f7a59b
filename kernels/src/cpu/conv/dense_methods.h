// The CPU's ways to convolve with a dense filter.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/conv/epilogue.h"
#include "cpu/gemm/gemm_block.h"
#include "reprise/kernels/detail/conv_planning.h"

namespace reprise::detail::cpu {

struct DenseMethod {
  const char* name;
  bool (*serves)(const ConvGeometry&);
  /// The cycles of one of the three passes, summed over all threads.
  double (*cycles)(const ConvGeometry&);
  Prepared (*prepare)(const ConvGeometry&, ConvPass);
  void (*forward)(const ConvGeometry&, const Conv&, const Epilogue&, const CpuStream&);
  void (*backward)(const ConvGeometry&, const ConvGradient&, const CpuStream&);
  /// For a method that prepares a packing.
  void (*pack)(const ConvGeometry&, const float* weight, float* to) = nullptr;
  /// Whether a NaN, an infinity or a huge value would reach results that do not see it.
  bool forward_spreads_outliers = false, backward_spreads_outliers = false;
};

/// The implicit GEMM, which serves every geometry. It needs only scratch, so it can stand in for
/// any.
const DenseMethod& direct_method();
std::span<const DenseMethod> winograd_methods();
const DenseMethod& depthwise_method();

/// A weight of a depthwise filter, and how far from an output its input lies in a packed channel.
struct DepthwiseTap {
  std::int64_t place, offset;
};

/// Taps that lie a pitch apart, so that an input that is loaded once serves them all.
struct TapChain {
  static constexpr int kMostTaps = 7;
  std::int64_t offset;  ///< Of the first.
  int count;
  std::int64_t places[kMostTaps];
};

/// What a vector multiply-add takes within a matrix product.
inline constexpr double kProductCycles = 0.56;

/// c = a b, or c += a b, on this thread.
inline void multiply(std::int64_t m, std::int64_t n, std::int64_t k, Matrix a, Matrix b, float* c,
                     std::int64_t c_stride, GemmMethod method, bool accumulates = false,
                     bool in_pairs = false) {
  multiply_with_highway({.m = m,
                         .n = n,
                         .k = k,
                         .a = a,
                         .b = b,
                         .c = c,
                         .c_stride = c_stride,
                         .method = method,
                         .accumulates = accumulates,
                         .in_pairs = in_pairs});
}

}  // namespace reprise::detail::cpu
