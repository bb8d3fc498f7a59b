// Softmax, cross-entropy and their gradients. rows.cuh says how threads share a row.
#include "reprise/kernels/detail/softmax.h"

#include "cuda/index/index_reader.cuh"
#include "cuda/reduce/rows.cuh"
#include "reprise/kernels/detail/math.h"

namespace reprise::detail {
namespace cuda {
namespace {

struct LoadLogit {
  const float* x;
  __device__ float operator()(std::int64_t offset) const { return x[offset]; }
};
using Logits = Row<float, LoadLogit>;

/// softmax(x) is exp(x - peak) / sum.
struct Normaliser {
  float peak, sum;
};

__device__ Normaliser normalise(const Logits& row) {
  // A NaN is passed over by the peak and comes through in the sum.
  const float peak = row.fold(
      -math::kInfinity, [](float a, float b) { return fmaxf(a, b); }, [](float x) { return x; });
  return {peak, row.fold(0, Plus{}, [peak](float x) { return math::exp(x - peak); })};
}

__global__ void softmax(float* y, const float* x, RowMap map, bool logarithm) {
  const Logits row(map, {x});
  const Normaliser by = normalise(row);
  const float log_sum = math::log(by.sum);
  const float share = 1 / by.sum;
  row.for_each([&](float logit, std::int64_t column) {
    const float shifted = logit - by.peak;
    y[row.offset(column)] = logarithm ? shifted - log_sum : math::exp(shifted) * share;
  });
}

struct Outcome {
  float dy, y;
};

__global__ void softmax_gradient(float* dx, const float* dy, const float* y, RowMap map,
                                 bool logarithm) {
  const auto load = [=](std::int64_t offset) { return Outcome{dy[offset], y[offset]}; };
  const Row<Outcome, decltype(load)> row(map, load);
  const float sum = row.fold(0, Plus{}, [=](Outcome o) { return logarithm ? o.dy : o.dy * o.y; });
  row.for_each([&](Outcome o, std::int64_t column) {
    dx[row.offset(column)] = logarithm ? o.dy - math::exp(o.y) * sum : o.y * (o.dy - sum);
  });
}

__global__ void cross_entropy(float* loss, float* counted, const float* logits, IndexReader labels,
                              std::int64_t ignore_index, RowMap map) {
  const Logits row(map, {logits});
  const Normaliser by = normalise(row);
  if (!row.exists()) return;
  const std::int64_t label = labels[row.index()];
  const bool counts = label != ignore_index && labels.accept(label);

  // The thread that holds the label's logit writes the row's results.
  bool writes = !counts && row.leads();
  float chosen = 0;
  row.for_each([&](float logit, std::int64_t column) {
    if (counts && column == label) {
      writes = true;
      chosen = logit;
    }
  });
  if (!writes) return;
  loss[row.index()] = counts ? math::log(by.sum) - (chosen - by.peak) : 0;
  counted[row.index()] = counts ? 1 : 0;
}

__global__ void cross_entropy_gradient(float* dlogits, const float* dloss,
                                       std::int64_t dloss_stride, const float* logits,
                                       IndexReader labels, std::int64_t ignore_index, RowMap map) {
  const Logits row(map, {logits});
  const Normaliser by = normalise(row);
  if (!row.exists()) return;
  const std::int64_t label = labels[row.index()];
  const bool counts = label != ignore_index && labels.in_range(label);
  const float weight = dloss[row.index() * dloss_stride];
  const float share = 1 / by.sum;
  row.for_each([&](float logit, std::int64_t column) {
    const float error = math::exp(logit - by.peak) * share - (column == label ? 1.f : 0.f);
    dlogits[row.offset(column)] = counts ? weight * error : 0;
  });
}

}  // namespace
}  // namespace cuda

void run(const Softmax& kernel, CudaStream& stream) {
  const cuda::RowMap map(kernel.x.shape);
  cuda::enqueue(cuda::softmax, map.grid(), stream, kernel.y.data(), kernel.x.data(), map,
                kernel.logarithm);
}

void run(const SoftmaxGradient& kernel, CudaStream& stream) {
  const cuda::RowMap map(kernel.y.shape);
  cuda::enqueue(cuda::softmax_gradient, map.grid(), stream, kernel.dx.data(), kernel.dy.data(),
                kernel.y.data(), map, kernel.logarithm);
}

void run(const CrossEntropy& kernel, CudaStream& stream) {
  const cuda::RowMap map(kernel.logits.shape);
  cuda::enqueue(cuda::cross_entropy, map.grid(), stream, kernel.loss.data(), kernel.counted.data(),
                kernel.logits.data(), {kernel.labels, map.columns, stream}, kernel.ignore_index,
                map);
}

void run(const CrossEntropyGradient& kernel, CudaStream& stream) {
  const cuda::RowMap map(kernel.logits.shape);
  cuda::enqueue(cuda::cross_entropy_gradient, map.grid(), stream, kernel.dlogits.data(),
                kernel.dloss.data(), kernel.dloss.strides[0], kernel.logits.data(),
                {kernel.labels, map.columns, stream}, kernel.ignore_index, map);
}

}  // namespace reprise::detail
