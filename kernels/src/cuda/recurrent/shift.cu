// Shifts an LSTM's sequences in time, within each row's length. A thread moves one element.
#include "cuda/recurrent/cell.cuh"
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/views.h"

namespace reprise::detail::cuda {
namespace {

__global__ void shift_within_lengths(float* to, std::int64_t size, const float* from, int shift,
                                     const float* outside, Divider batch, Divider width,
                                     Lengths lengths) {
  const std::int64_t i = thread_index();
  if (i >= size) return;
  std::int64_t step = i;
  const std::int64_t column = width.peel(step);
  const std::int64_t row = batch.peel(step);
  step += shift;
  to[i] = step >= 0 && step < lengths.of(row)
              ? from[i + shift * batch.divisor() * width.divisor()]
              : load_or_zero(outside, row * width.divisor() + column);
}

}  // namespace

void shift_steps(const View& to, const View& from, int shift, const View& outside,
                 const LstmLayer& layer, const CudaStream& stream) {
  enqueue(shift_within_lengths, threads(to.numel()), stream, floats_of(to), to.numel(),
          floats_of(from), shift, floats_of(outside), Divider(layer.batch()),
          Divider(to.shape.back()), Lengths(layer, stream));
}

}  // namespace reprise::detail::cuda
