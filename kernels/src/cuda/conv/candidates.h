// The ways to run a convolution, and the small kernels that they share.
#pragma once

#include <string>
#include <vector>

#include "cuda/routine.h"
#include "reprise/kernels/detail/conv.h"

namespace reprise::detail::cuda {

// `rank` counts the algorithms that cuDNN's heuristic lists and that may be used, from 0.
Offer<Conv> offer_cudnn_conv(const Conv& kernel, const CudaStream& stream, int rank);
Offer<ConvGradient> offer_cudnn_conv(const ConvGradient& kernel, const CudaStream& stream,
                                     int rank);

Offer<Conv> offer_conv_tiled(const Conv& kernel, const CudaStream& stream);
Offer<ConvGradient> offer_conv_tiled(const ConvGradient& shaped_like, const CudaStream& stream);

Offer<SparseConv> offer_conv_spmm(const SparseConv& kernel, const CudaStream& stream);
Offer<SparseConvGradient> offer_conv_spmm(const SparseConvGradient& kernel,
                                          const CudaStream& stream);
Offer<SparseConv> offer_conv_masked(const SparseConv& kernel, const CudaStream& stream);
Offer<SparseConvGradient> offer_conv_masked(const SparseConvGradient& kernel,
                                            const CudaStream& stream);
Offer<SparseConv> offer_conv_direct(const SparseConv& kernel, const CudaStream& stream);
Offer<SparseConvGradient> offer_conv_direct(const SparseConvGradient& kernel,
                                            const CudaStream& stream);

std::vector<std::string> conv_candidate_names();
std::vector<std::string> sparse_conv_candidate_names();

/// y = activation(y + bias), with the optional bias of each channel. Launches only if need be.
void finish_channels(const Out& y, const In& bias, Activation activation, const CudaStream& stream);

/// Writes the kept entries into a dense filter, and zeros elsewhere.
void spread_entries(const View& filter, const In& values, const FilterPattern& pattern,
                    const CudaStream& stream);
/// Reads the kept entries of a dense filter.
void pick_entries(const Out& values, const View& filter, const FilterPattern& pattern,
                  const CudaStream& stream);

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
