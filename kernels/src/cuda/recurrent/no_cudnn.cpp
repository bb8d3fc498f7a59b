// In a build that did not find cuDNN's headers, the `cudnn_lstm` method always withdraws.
#include "cuda/recurrent/methods.h"

namespace reprise::detail::cuda {

const LstmMethod kCudnnLstm{
    .reserve = [](const LstmLayer&, const CudaStream&) { return std::optional<std::int64_t>(); }};

}  // namespace reprise::detail::cuda
