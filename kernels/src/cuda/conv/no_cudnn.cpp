// In a build that did not find cuDNN's headers, the `cudnn_conv` candidate always withdraws.
#include "cuda/conv/candidates.h"

namespace reprise::detail::cuda {

MaybeRoutine<Conv> make_cudnn_conv(const Conv&, const CudaStream&, int) { return std::nullopt; }
MaybeRoutine<ConvGradient> make_cudnn_conv(const ConvGradient&, const CudaStream&, int) {
  return std::nullopt;
}

}  // namespace reprise::detail::cuda
