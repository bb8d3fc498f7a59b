// What comes before and after a routine that knows nothing of biases or of kept entries. A thread
// owns one element.
#include "cuda/conv/candidates.h"
#include "cuda/divider.cuh"
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"
#include "cuda/strided_copy.h"
#include "cuda/views.h"

namespace reprise::detail::cuda {
namespace {

__global__ void add_channel_bias(float* y, std::int64_t count, Divider area, Divider channels,
                                 Epilogue epilogue) {
  const std::int64_t index = thread_index();
  if (index >= count) return;
  std::int64_t plane = index;
  area.peel(plane);
  y[index] = activate(y[index] + bias_at(epilogue, channels.peel(plane)), epilogue.activation);
}

__global__ void move_entries(float* filter, float* values, const std::int32_t* rows,
                             const std::int32_t* columns, std::int64_t count, std::int64_t width,
                             bool spreads) {
  const std::int64_t entry = thread_index();
  if (entry >= count) return;
  float& dense = filter[rows[entry] * width + columns[entry]];
  if (spreads) {
    dense = values[entry];
  } else {
    values[entry] = dense;
  }
}

void move(const View& filter, const View& values, const FilterPattern& pattern, bool spreads,
          const CudaStream& stream) {
  enqueue(move_entries, threads(values.numel()), stream, floats_of(filter), floats_of(values),
          pattern.rows.data<std::int32_t>(), pattern.columns.data<std::int32_t>(), values.numel(),
          filter.numel() / filter.shape[0], spreads);
}

}  // namespace

void finish_channels(const Out& y, const In& bias, Activation activation,
                     const CudaStream& stream) {
  if (!bias.defined() && activation == Activation::none) return;
  enqueue(add_channel_bias, threads(y.numel()), stream, y.data(), y.numel(),
          Divider(y.shape[2] * y.shape[3]), Divider(y.shape[1]), {data_or_null(bias), activation});
}

void spread_entries(const View& filter, const In& values, const FilterPattern& pattern,
                    const CudaStream& stream) {
  clear(filter, stream);
  move(filter, values, pattern, true, stream);
}

void pick_entries(const Out& values, const View& filter, const FilterPattern& pattern,
                  const CudaStream& stream) {
  move(filter, values, pattern, false, stream);
}

}  // namespace reprise::detail::cuda
