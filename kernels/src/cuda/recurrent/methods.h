// The ways to run an LSTM layer. Each is a forward and a backward pass that share a reserve.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cuda/tuner/composite.h"
#include "reprise/kernels/detail/lstm.h"

namespace reprise::detail::cuda {

struct LstmMethod {
  /// The floats that training keeps between the passes, or nothing if the method withdraws.
  std::optional<std::int64_t> (*reserve)(const LstmLayer&, const CudaStream&);
  MaybeRoutine<Lstm> (*forward)(const Lstm&, const CudaStream&);
  MaybeRoutine<LstmGradient> (*backward)(const LstmGradient&, const CudaStream&);
};

extern const LstmMethod kCudnnLstm;
extern const LstmMethod kPersistentLstm;
extern const LstmMethod kStepwiseLstm;

std::vector<std::string> lstm_candidate_names();

/// The routine that walks through `steps(kernel, composite)`, for a kernel with a `layer`.
template <class Kernel, class Steps>
Routine<Kernel> compose(const Kernel& shaped_like, const CudaStream& first_stream, Steps steps) {
  const Composite::Survey survey =
      Composite::survey(shaped_like.layer.weight_hh, first_stream,
                        [&](Composite& composite) { steps(shaped_like, composite); });
  return {survey.kernel_bytes + survey.temporary_bytes,
          [=](const Kernel& kernel, CudaStream& stream) {
            Composite composite(survey, kernel.layer.weight_hh, stream);
            steps(kernel, composite);
          }};
}

}  // namespace reprise::detail::cuda
