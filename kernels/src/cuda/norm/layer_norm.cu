// Layer norm and its gradient. rows.cuh says how threads share a row. Where the width allows,
// a thread takes four neighbours at a time. That never depends on an address, so neither do the
// bits.
//
// The parameters' gradients are sums down the columns. A block takes a warp's width of columns
// through one part of the rows.
#include "reprise/kernels/detail/layer_norm.h"

#include <span>

#include "cuda/elementwise/dropper.cuh"
#include "cuda/reduce/rows.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/job_table.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

/// The `pack`th kWidth elements, at any alignment.
template <int kWidth>
__device__ Pack<float, kWidth> pack_of(const FloatArray& array, std::int64_t pack) {
  return array.load_up_to<kWidth>(pack * kWidth, kWidth);
}

template <int kWidth>
__device__ void put_pack(const FloatArray& array, std::int64_t pack,
                         const Pack<float, kWidth>& values) {
  array.store_up_to(pack * kWidth, kWidth, values);
}

template <int kWidth>
__device__ Pack<float, kWidth> dropout_of(Pack<float, kWidth> values, std::int64_t pack,
                                          const Dropper& dropper) {
  const unsigned kept =
      kWidth == kQuad ? dropper.kept_of_quad(pack) : unsigned{dropper.keeps(pack)};
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    values.at[i] = (kept >> i & 1) != 0 ? values.at[i] * dropper.scale : 0;
  return values;
}

struct Normalization {
  FloatArray y, sum, x, residual, weight, bias;
  float *means, *rstds;
  Dropper dropper;
  float eps;
  bool centres;
};

template <int kWidth>
__global__ void layer_norm(const __grid_constant__ Normalization job, RowMap map) {
  using Floats = Pack<float, kWidth>;
  const auto load = [&](std::int64_t pack) {
    Floats x = pack_of<kWidth>(job.x, pack);
    if (!job.residual.exists()) return x;
    const Floats residual = pack_of<kWidth>(job.residual, pack);
    x = dropout_of(x, pack, job.dropper);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x.at[i] += residual.at[i];
    return x;
  };
  const Row<Floats, decltype(load), kWidth> row(map, load);
  const auto count = static_cast<float>(map.columns * kWidth);
  // Measured from the row's first element, a large mean costs the sums no digits.
  const float origin = job.centres ? row.first([](const Floats& x) { return x.at[0]; }) : 0;
  const auto shifted = [=](const Floats& x, int i) { return x.at[i] - origin; };
  const float mean = job.centres ? row.sum(shifted) / count : 0;
  const auto centred = [=](const Floats& x, int i) { return shifted(x, i) - mean; };
  const float squares =
      row.sum([=](const Floats& x, int i) { return centred(x, i) * centred(x, i); });
  const float rstd = 1 / sqrtf(squares / count + job.eps);
  row.for_each([&](const Floats& x, std::int64_t column) {
    const Floats weight = job.weight.exists() ? pack_of<kWidth>(job.weight, column) : Floats{};
    Floats y = job.bias.exists() ? pack_of<kWidth>(job.bias, column) : Floats{};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      y.at[i] = fmaf(centred(x, i) * rstd, job.weight.exists() ? weight.at[i] : 1, y.at[i]);
    }
    put_pack(job.y, row.offset(column), y);
    if (job.sum.exists()) put_pack(job.sum, row.offset(column), x);
  });
  if (!row.leads()) return;
  job.means[row.index()] = origin + mean;
  job.rstds[row.index()] = rstd;
}

struct SavedRows {
  FloatArray dy, x;
  const float *mean, *rstd;

  __device__ float unit(float value, std::int64_t row) const {
    return (value - mean[row]) * rstd[row];
  }
};

SavedRows saved_rows(const auto& kernel) {
  return {kernel.dy, kernel.x, kernel.mean.data(), kernel.rstd.data()};
}

struct Differentiation {
  FloatArray dx, dropped, addend, weight;
  SavedRows saved;
  Dropper dropper;
  bool centres;
};

template <int kWidth>
__global__ void layer_norm_gradient(const __grid_constant__ Differentiation job, RowMap map) {
  using Floats = Pack<float, kWidth>;
  struct Terms {
    Floats g, unit;  ///< dy * weight, and the normalised x.
  };
  std::int64_t index = thread_index();
  map.lanes.peel(index);
  const auto load = [&](std::int64_t pack) {
    Terms terms{pack_of<kWidth>(job.saved.dy, pack), pack_of<kWidth>(job.saved.x, pack)};
    const Floats weight =
        job.weight.exists() ? pack_of<kWidth>(job.weight, pack - index * map.columns) : Floats{};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      terms.g.at[i] *= job.weight.exists() ? weight.at[i] : 1;
      terms.unit.at[i] = job.saved.unit(terms.unit.at[i], index);
    }
    return terms;
  };
  const Row<Terms, decltype(load), kWidth> row(map, load);
  const auto count = static_cast<float>(map.columns * kWidth);
  const float plain =
      job.centres ? row.sum([](const Terms& t, int i) { return t.g.at[i]; }) / count : 0;
  const float along =
      row.sum([](const Terms& t, int i) { return t.g.at[i] * t.unit.at[i]; }) / count;
  row.for_each([&](const Terms& t, std::int64_t column) {
    const std::int64_t pack = row.offset(column);
    Floats dx = job.addend.exists() ? pack_of<kWidth>(job.addend, pack) : Floats{};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      dx.at[i] =
          fmaf(fmaf(-t.unit.at[i], along, t.g.at[i] - plain), job.saved.rstd[index], dx.at[i]);
    }
    put_pack(job.dx, pack, dx);
    if (job.dropped.exists()) put_pack(job.dropped, pack, dropout_of(dx, pack, job.dropper));
  });
}

template <class Job>
void enqueue_rows(void (*in_quads)(Job, RowMap), void (*singly)(Job, RowMap), const Shape& shape,
                  const Job& job, const CudaStream& stream) {
  const int width = shape[1] % kQuad == 0 ? kQuad : 1;
  const RowMap map(shape, width);
  enqueue(width == kQuad ? in_quads : singly, map.grid(), stream, job, map);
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
    const float dy = saved.dy[offset];
    of_weight = fmaf(dy, saved.unit(saved.x[offset], row), of_weight);
    of_bias += dy;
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

void run(const LayerNorm& kernel, CudaStream& stream) { run(ResidualLayerNorm{kernel}, stream); }

void run(const ResidualLayerNorm& kernel, CudaStream& stream) {
  using namespace cuda;
  const LayerNorm& norm = kernel.norm;
  enqueue_rows(layer_norm<kQuad>, layer_norm<1>, norm.x.shape,
               {.y = norm.y,
                .sum = kernel.sum,
                .x = norm.x,
                .residual = kernel.residual,
                .weight = norm.weight,
                .bias = norm.bias,
                .means = norm.mean.data(),
                .rstds = norm.rstd.data(),
                .dropper = Dropper(kernel.dropout),
                .eps = norm.eps,
                .centres = norm.centres},
               stream);
}

void run(const LayerNormGradient& kernel, CudaStream& stream) {
  using namespace cuda;
  enqueue_rows(layer_norm_gradient<kQuad>, layer_norm_gradient<1>, kernel.x.shape,
               {.dx = kernel.dx,
                .dropped = kernel.dropped,
                .addend = kernel.addend,
                .weight = kernel.weight,
                .saved = saved_rows(kernel),
                .dropper = Dropper(kernel.dropout),
                .centres = kernel.centres},
               stream);
}

void run(const LayerNormParts& kernel, CudaStream& stream) {
  cuda::sum_parts({&kernel, 1}, stream);
}
void run(const Several<LayerNormParts>& kernel, CudaStream& stream) {
  cuda::sum_parts(kernel.jobs, stream);
}

}  // namespace reprise::detail
