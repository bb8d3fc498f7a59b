// The autotuner's candidates for convolution, and what they share.
#pragma once

#include <string>
#include <vector>

#include "cuda/gemm/epilogue.h"
#include "cuda/runtime/views.h"
#include "cuda/tuner/routine.h"
#include "reprise/kernels/detail/conv.h"

namespace reprise::detail::cuda {

// `rank` counts the algorithms that cuDNN's heuristic lists and that may be used, from 0. The
// images and filters are all float32, or for cuDNN and `conv_gemm` all bfloat16.
MaybeRoutine<Conv> make_cudnn_conv(const Conv& kernel, const CudaStream& stream, int rank);
MaybeRoutine<ConvGradient> make_cudnn_conv(const ConvGradient& kernel, const CudaStream& stream,
                                           int rank);

MaybeRoutine<Conv> make_conv_gemm(const Conv& kernel, const CudaStream& stream);
MaybeRoutine<ConvGradient> make_conv_gemm(const ConvGradient& kernel, const CudaStream& stream);
MaybeRoutine<Conv> make_conv_tiled(const Conv& kernel, const CudaStream& stream);
MaybeRoutine<ConvGradient> make_conv_tiled(const ConvGradient& shaped_like,
                                           const CudaStream& stream);

MaybeRoutine<SparseConv> make_conv_spmm(const SparseConv& kernel, const CudaStream& stream);
MaybeRoutine<SparseConvGradient> make_conv_spmm(const SparseConvGradient& kernel,
                                                const CudaStream& stream);
MaybeRoutine<SparseConv> make_conv_masked(const SparseConv& kernel, const CudaStream& stream);
MaybeRoutine<SparseConvGradient> make_conv_masked(const SparseConvGradient& kernel,
                                                  const CudaStream& stream);
MaybeRoutine<SparseConv> make_conv_direct(const SparseConv& kernel, const CudaStream& stream);
MaybeRoutine<SparseConvGradient> make_conv_direct(const SparseConvGradient& kernel,
                                                  const CudaStream& stream);

/// The kernels of `conv_direct`. They take contiguous images, and `conv_direct` copies to those.
void convolve_directly(const SparseConv& kernel, const CudaStream& stream);
void convolve_directly(const SparseConvGradient& kernel, const CudaStream& stream);

std::vector<std::string> conv_candidate_names();
std::vector<std::string> sparse_conv_candidate_names();

/// Channels-last images as a matrix [positions, channels], or a filter of one tap as [out, in].
inline View by_position(const View& images) {
  return reshaped(images, {images.shape.product() / images.shape[1], images.shape[1]});
}

/// y = activation(y + bias) for channels-last images. Launches only if need be.
inline void finish_channels(const Out& y, const In& bias, Activation activation,
                            const CudaStream& stream) {
  finish_in_place({by_position(y)}, bias, activation, stream);
}

/// The shapes of a pass, whichever gradients it is asked for.
template <class Gradient>
const Shape& input_shape(const Gradient& kernel) {
  return kernel.dx.defined() ? kernel.dx.shape : kernel.x.shape;
}

inline Shape filter_shape(const Shape& input, const Shape& output, const Window& window,
                          std::int64_t groups = 1) {
  return {output[1], input[1] / groups, window.down.size, window.across.size};
}

}  // namespace reprise::detail::cuda
