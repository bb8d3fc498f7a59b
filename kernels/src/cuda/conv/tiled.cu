// Dense convolution by implicit GEMM: a product whose operands are gathered as they are loaded. It
// is always float32.
//
// A block owns 64 x 64 results of one group, and a thread 4 x 4 of them in registers. The sums pass
// through shared memory 16 terms at a time. The weights' gradient has few results and long sums, so
// blocks share each sum and their parts are added in order afterwards.
#include "cuda/conv/candidates.h"
#include "cuda/conv/geometry.cuh"
#include "cuda/gemm/epilogue.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail::cuda {
namespace {

constexpr int kTile = 64;
constexpr int kDepth = 16;
constexpr int kPitch = kTile + kQuad;
constexpr int kLoads = kTile * kDepth / kBlockThreads;
/// Sums are split until there are this many blocks, but into no part shorter than this.
constexpr std::int64_t kEnoughBlocks = 256;
constexpr std::int64_t kShortestPart = 256;

/// For each group, c[m, n] = the sum over k of a[m, k] b[k, n].
struct Product {
  Product(std::int64_t rows, std::int64_t columns, std::int64_t terms, std::int64_t group_count,
          bool splits)
      : m(rows),
        n(columns),
        k(terms),
        tiles_down(ceil_div(m, kTile)),
        tiles_across(ceil_div(n, kTile)),
        groups(group_count) {
    const std::int64_t wanted = splits ? ceil_div(kEnoughBlocks, tiles()) : 1;
    part_terms = round_up(std::max(ceil_div(k, wanted), kShortestPart), kDepth);
  }

  std::int64_t tiles() const {
    return tiles_down.divisor() * tiles_across.divisor() * groups.divisor();
  }
  std::int64_t parts() const { return ceil_div(k, part_terms); }
  Grid grid() const { return {.blocks = tiles() * parts()}; }

  std::int64_t m, n, k, part_terms = 0;
  Divider tiles_down, tiles_across, groups;
};

struct Layer : Geometry {
  template <class Kernel>
  Layer(const Kernel& kernel, const Shape& x, const Shape& y)
      : Geometry(x, y, kernel.window),
        groups(kernel.groups),
        inputs(x[1] / groups),
        outputs(y[1] / groups) {}

  /// The number of weights of one output channel.
  __host__ __device__ std::int64_t weights() const { return inputs.divisor() * taps.area(); }

  /// What weight `weight` of a channel in `group` multiplies at an output's position.
  __device__ float patch(const float* x, std::int64_t group, std::int64_t weight,
                         std::int64_t position) const {
    const std::int64_t channel = group * inputs.divisor() + inputs.peel(weight);
    const Point point = output[position];
    const std::int64_t offset = input_offset(point, taps[weight]);
    return offset < 0 ? 0 : x[input.pixel(point.plane, offset) + channel];
  }

  __device__ std::int64_t output_channel(std::int64_t group, std::int64_t channel) const {
    return group * outputs.divisor() + channel;
  }

  std::int64_t groups;
  Divider inputs, outputs;  ///< The channels of a group.
};

// In each pass, `kAAlongTerms` and `kBAlongTerms` say which way neighbours lie in memory.

/// Output positions by output channels, summed over weights.
struct Forward {
  static constexpr bool kAAlongTerms = true, kBAlongTerms = true;
  Layer layer;
  float* y;
  const float *x, *weight;
  Epilogue epilogue;

  Product product() const {
    return {layer.output.positions(), layer.outputs.divisor(), layer.weights(), layer.groups,
            false};
  }
  __device__ float a(std::int64_t group, std::int64_t m, std::int64_t k) const {
    return layer.patch(x, group, k, m);
  }
  __device__ float b(std::int64_t group, std::int64_t k, std::int64_t n) const {
    return weight[layer.output_channel(group, n) * layer.weights() + k];
  }
  __device__ void store(std::int64_t, std::int64_t group, std::int64_t m, std::int64_t n,
                        float sum) const {
    const std::int64_t channel = layer.output_channel(group, n);
    y[m * layer.output.channels + channel] =
        activate(sum + bias_at(epilogue, channel), epilogue.activation);
  }
};

/// Input positions by input channels, summed over taps and output channels.
struct InputGradient {
  static constexpr bool kAAlongTerms = true, kBAlongTerms = false;
  Layer layer;
  float* dx;
  const float *dy, *weight;

  Product product() const {
    return {layer.input.positions(), layer.inputs.divisor(),
            layer.outputs.divisor() * layer.taps.area(), layer.groups, false};
  }
  __device__ float a(std::int64_t group, std::int64_t m, std::int64_t k) const {
    const std::int64_t channel = layer.output_channel(group, layer.outputs.peel(k));
    const Point point = layer.input[m];
    const std::int64_t offset = layer.output_offset(point, layer.taps[k]);
    return offset < 0 ? 0 : dy[layer.output.pixel(point.plane, offset) + channel];
  }
  __device__ float b(std::int64_t group, std::int64_t k, std::int64_t n) const {
    const std::int64_t channel = layer.output_channel(group, layer.outputs.peel(k));
    return weight[channel * layer.weights() + k * layer.inputs.divisor() + n];
  }
  __device__ void store(std::int64_t, std::int64_t group, std::int64_t m, std::int64_t n,
                        float sum) const {
    dx[m * layer.input.channels + group * layer.inputs.divisor() + n] = sum;
  }
};

/// Output channels by weights, summed over output positions.
struct WeightGradient {
  static constexpr bool kAAlongTerms = false, kBAlongTerms = false;
  Layer layer;
  float* parts;
  const float *dy, *x;

  Product product() const {
    return {layer.outputs.divisor(), layer.weights(), layer.output.positions(), layer.groups, true};
  }
  __device__ float a(std::int64_t group, std::int64_t m, std::int64_t k) const {
    return dy[k * layer.output.channels + layer.output_channel(group, m)];
  }
  __device__ float b(std::int64_t group, std::int64_t k, std::int64_t n) const {
    return layer.patch(x, group, n, k);
  }
  __device__ void store(std::int64_t part, std::int64_t group, std::int64_t m, std::int64_t n,
                        float sum) const {
    parts[(part * layer.output.channels + layer.output_channel(group, m)) * layer.weights() + n] =
        sum;
  }
};

template <class Pass>
__global__ void __launch_bounds__(kBlockThreads) conv_tiles(Pass pass, Product product) {
  __shared__ alignas(kVectorBytes) float a_tile[kDepth][kPitch];
  __shared__ alignas(kVectorBytes) float b_tile[kDepth][kPitch];
  std::int64_t part = blockIdx.x;
  const std::int64_t first_m = product.tiles_down.peel(part) * kTile;
  const std::int64_t first_n = product.tiles_across.peel(part) * kTile;
  const std::int64_t group = product.groups.peel(part);
  const std::int64_t end = min(product.k, (part + 1) * product.part_terms);
  const unsigned own_m = threadIdx.x / (kTile / kQuad) * kQuad;
  const unsigned own_n = threadIdx.x % (kTile / kQuad) * kQuad;
  const bool has_results = first_m + own_m < product.m && first_n + own_n < product.n;

  float sums[kQuad][kQuad] = {};
  for (std::int64_t first_k = part * product.part_terms; first_k < end; first_k += kDepth) {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const unsigned place = load * kBlockThreads + threadIdx.x;
      const unsigned a_k = Pass::kAAlongTerms ? threadIdx.x % kDepth : place / kTile;
      const unsigned m = Pass::kAAlongTerms ? place / kDepth : threadIdx.x % kTile;
      a_tile[a_k][m] = first_k + a_k < end && first_m + m < product.m
                           ? pass.a(group, first_m + m, first_k + a_k)
                           : 0;
      const unsigned b_k = Pass::kBAlongTerms ? threadIdx.x % kDepth : place / kTile;
      const unsigned n = Pass::kBAlongTerms ? place / kDepth : threadIdx.x % kTile;
      b_tile[b_k][n] = first_k + b_k < end && first_n + n < product.n
                           ? pass.b(group, first_k + b_k, first_n + n)
                           : 0;
    }
    __syncthreads();
    if (has_results) {
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        const Quad<> a = load_pack<kQuad>(&a_tile[k][own_m]);
        const Quad<> b = load_pack<kQuad>(&b_tile[k][own_n]);
#pragma unroll
        for (int i = 0; i < kQuad * kQuad; ++i) {
          float& sum = sums[i / kQuad][i % kQuad];
          sum = fmaf(a.at[i / kQuad], b.at[i % kQuad], sum);
        }
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kQuad * kQuad; ++i) {
    const std::int64_t m = first_m + own_m + i / kQuad;
    const std::int64_t n = first_n + own_n + i % kQuad;
    if (m < product.m && n < product.n) pass.store(part, group, m, n, sums[i / kQuad][i % kQuad]);
  }
}

template <class Pass>
void multiply(const Pass& pass, const CudaStream& stream) {
  enqueue(conv_tiles<Pass>, pass.product().grid(), stream, pass, pass.product());
}

}  // namespace

MaybeRoutine<Conv> make_conv_tiled(const Conv&, const CudaStream&) {
  return Routine<Conv>{0, [](const Conv& kernel, CudaStream& stream) {
                         multiply(Forward{Layer(kernel, kernel.x.shape, kernel.y.shape),
                                          kernel.y.data(),
                                          kernel.x.data(),
                                          kernel.weight.data(),
                                          {data_or_null(kernel.bias), kernel.activation}},
                                  stream);
                       }};
}

MaybeRoutine<ConvGradient> make_conv_tiled(const ConvGradient& shaped_like, const CudaStream&) {
  const Layer layer(shaped_like, input_shape(shaped_like), shaped_like.dy.shape);
  const std::int64_t parts = WeightGradient{layer}.product().parts();
  const auto differentiate = [=](const ConvGradient& kernel, CudaStream& stream) {
    if (kernel.dx.defined()) {
      multiply(InputGradient{layer, kernel.dx.data(), kernel.dy.data(), kernel.weight.data()},
               stream);
    }
    if (!kernel.dweight.defined()) return;
    float* to = parts > 1 ? static_cast<float*>(stream.scratch) : kernel.dweight.data();
    multiply(WeightGradient{layer, to, kernel.dy.data(), kernel.x.data()}, stream);
    if (parts > 1) finish(kernel.dweight, to, parts, {}, stream);
  };
  return Routine<ConvGradient>{parts > 1 ? sizeof(float) * parts * shaped_like.dweight.numel() : 0,
                               differentiate};
}

}  // namespace reprise::detail::cuda
