// Layer norm and its gradient. rows.cuh says how threads share a row.
//
// The parameters' gradients are sums down the columns. A block takes a warp's width of columns
// through one part of the rows.
#include "reprise/kernels/detail/layer_norm.h"

#include <span>

#include "cuda/elementwise/dropper.cuh"
#include "cuda/reduce/rows.cuh"
#include "cuda/runtime/job_table.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

__global__ void layer_norm(float* y, float* means, float* rstds, const float* x,
                           const float* weight, const float* bias, float eps, bool centres,
                           RowMap map) {
  const auto load = [=](std::int64_t offset) { return x[offset]; };
  const Row<float, decltype(load)> row(map, load);
  const auto count = static_cast<float>(map.columns);
  // Measured from the row's first element, a large mean costs the sums no digits.
  const float origin = centres && row.exists() ? x[row.offset(0)] : 0;
  const float mean = centres ? row.fold(0, Plus{}, [=](float v) { return v - origin; }) / count : 0;
  const auto centred = [=](float v) { return (v - origin) - mean; };
  const float squares = row.fold(0, Plus{}, [=](float v) { return centred(v) * centred(v); });
  const float rstd = 1 / sqrtf(squares / count + eps);
  row.for_each([&](float value, std::int64_t column) {
    y[row.offset(column)] = fmaf(centred(value) * rstd, weight != nullptr ? weight[column] : 1,
                                 bias != nullptr ? bias[column] : 0);
  });
  if (!row.leads()) return;
  means[row.index()] = origin + mean;
  rstds[row.index()] = rstd;
}

struct SavedRows {
  const float *dy, *x, *mean, *rstd;

  __device__ float unit(std::int64_t row, std::int64_t offset) const {
    return (x[offset] - mean[row]) * rstd[row];
  }
};

SavedRows saved_rows(const auto& kernel) {
  return {kernel.dy.data(), kernel.x.data(), kernel.mean.data(), kernel.rstd.data()};
}

struct Term {
  float g, unit;  ///< dy * weight, and the normalised x.
};

__global__ void layer_norm_gradient(float* dx, SavedRows saved, const float* weight,
                                    const float* addend, bool centres, float* dropped,
                                    Dropper dropper, RowMap map) {
  std::int64_t index = thread_index();
  map.lanes.peel(index);
  const auto load = [=](std::int64_t offset) {
    const float factor = weight != nullptr ? weight[offset - index * map.columns] : 1;
    return Term{saved.dy[offset] * factor, saved.unit(index, offset)};
  };
  const Row<Term, decltype(load)> row(map, load);
  const auto count = static_cast<float>(map.columns);
  const float plain = centres ? row.fold(0, Plus{}, [](Term t) { return t.g; }) / count : 0;
  const float along = row.fold(0, Plus{}, [](Term t) { return t.g * t.unit; }) / count;
  row.for_each([&](Term t, std::int64_t column) {
    const std::int64_t offset = row.offset(column);
    const float result = fmaf(fmaf(-t.unit, along, t.g - plain), saved.rstd[index],
                              addend != nullptr ? addend[offset] : 0);
    dx[offset] = result;
    if (dropped != nullptr) dropped[offset] = dropper.keeps(offset) ? result * dropper.scale : 0;
  });
}

struct Parts {
  float *dweight, *dbias;
  SavedRows saved;
  std::int64_t rows, width, strips, count;
};

using PartTable = JobTable<Parts, 16>;

__global__ void layer_norm_part_sums(const __grid_constant__ PartTable table) {
  const auto [index, block] = table.find();
  const Parts parts = table.jobs[index];
  const SavedRows& saved = parts.saved;
  const std::int64_t part = block / parts.strips;
  const std::int64_t column = block % parts.strips * kWarp + threadIdx.x % kWarp;
  const std::int64_t end = column < parts.width ? parts.rows * (part + 1) / parts.count : 0;
  float of_weight = 0;
  float of_bias = 0;
#pragma unroll 4
  for (std::int64_t row = parts.rows * part / parts.count + threadIdx.x / kWarp; row < end;
       row += kBlockThreads / kWarp) {
    const std::int64_t offset = row * parts.width + column;
    of_weight = fmaf(saved.dy[offset], saved.unit(row, offset), of_weight);
    of_bias += saved.dy[offset];
  }
  of_weight = combine_in_group(of_weight, kWarp, kBlockThreads, Plus{});
  of_bias = combine_in_group(of_bias, kWarp, kBlockThreads, Plus{});
  if (threadIdx.x >= kWarp || column >= parts.width) return;
  parts.dweight[part * parts.width + column] = of_weight;
  parts.dbias[part * parts.width + column] = of_bias;
}

void sum_parts(std::span<const LayerNormParts> kernels, const CudaStream& stream) {
  enqueue_jobs(layer_norm_part_sums, kernels, stream,
               [](PartTable& table, const LayerNormParts& kernel) {
                 const Shape& shape = kernel.x.shape;
                 const Parts parts{kernel.dweight.data(),
                                   kernel.dbias.data(),
                                   saved_rows(kernel),
                                   shape[0],
                                   shape[1],
                                   ceil_div(shape[1], kWarp),
                                   kernel.dweight.shape[0]};
                 table.add(parts, parts.count * parts.strips);
               });
}

}  // namespace
}  // namespace cuda

void run(const LayerNorm& kernel, CudaStream& stream) {
  const cuda::RowMap map(kernel.x.shape);
  cuda::enqueue(cuda::layer_norm, map.grid(), stream, kernel.y.data(), kernel.mean.data(),
                kernel.rstd.data(), kernel.x.data(), kernel.weight.data(), kernel.bias.data(),
                kernel.eps, kernel.centres, map);
}

void run(const LayerNormGradient& kernel, CudaStream& stream) {
  const cuda::RowMap map(kernel.x.shape);
  cuda::enqueue(cuda::layer_norm_gradient, map.grid(), stream, kernel.dx.data(),
                cuda::saved_rows(kernel), kernel.weight.data(), kernel.addend.data(),
                kernel.centres, kernel.dropped.data(), cuda::Dropper(kernel.dropout), map);
}

void run(const LayerNormParts& kernel, CudaStream& stream) {
  cuda::sum_parts({&kernel, 1}, stream);
}
void run(const Several<LayerNormParts>& kernel, CudaStream& stream) {
  cuda::sum_parts(kernel.jobs, stream);
}

}  // namespace reprise::detail
