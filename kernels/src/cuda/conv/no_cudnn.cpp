// In a build that did not find cuDNN's headers, that candidate always withdraws.
#include "cuda/conv/candidates.h"

namespace reprise::detail::cuda {

Offer<Conv> offer_cudnn_conv(const Conv&, const CudaStream&, int) { return std::nullopt; }
Offer<ConvGradient> offer_cudnn_conv(const ConvGradient&, const CudaStream&, int) {
  return std::nullopt;
}

}  // namespace reprise::detail::cuda
