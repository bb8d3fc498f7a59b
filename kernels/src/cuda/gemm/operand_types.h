// Lets a GEMM candidate that takes one element type serve operands of the other.
#pragma once

#include "cuda/tuner/routine.h"

namespace reprise::detail::cuda {

using MakeGemm = std::function<MaybeRoutine<Gemm>(const Gemm&, const CudaStream&)>;

/// The routine of `make`, after a and b have been converted to `dtype` in the scratch if need be.
MaybeRoutine<Gemm> with_operands_in(DType dtype, const MakeGemm& make, const Gemm& kernel,
                                    const CudaStream& stream);

}  // namespace reprise::detail::cuda
