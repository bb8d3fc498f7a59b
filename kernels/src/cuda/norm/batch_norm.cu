// Batch norm and its gradient on a GPU. The variance takes one pass, over shifted data.
//
// Each pass is two kernels with one grid. A block owns a share, its split, of the values of a few
// neighbouring channels, and a thread four of those channels where they are innermost. The first
// kernel takes two sums over each split. In the second every block adds up those sums for itself,
// in the same order, and writes its results. A layer with one split needs only the second kernel.
// There is no atomic, so it repeats.
#include "reprise/kernels/detail/batch_norm.h"

#include "cuda/index/index_reader.cuh"
#include "cuda/norm/moments.cuh"
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/views.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// The threads side by side along the channels. With quads they read 64 bytes of each row.
constexpr int kMostLanes = 4;
/// The loads of one operand that a thread has in flight. With three operands it is half.
constexpr int kBatch = 4;
/// Up to this many loads a thread, one launch is quicker than two.
constexpr std::int64_t kMostLoadsUnsplit = 16;
/// Enough blocks to fill the largest GPU, while the sums of all splits are still quick to read.
constexpr std::int64_t kBlocksWanted = 256;
constexpr std::int64_t kMostSplits = 128;

struct Layer {
  Layer(const BatchNormLayer& layer, int width, const CudaStream& stream)
      : x(layer.x),
        weight(floats_of(layer.weight)),
        bias(floats_of(layer.bias)),
        valid(layer.valid_rows, layer.outer() + 1, stream),
        is_padded(layer.valid_rows.defined()),
        rectifies(layer.activation == Activation::relu),
        outer(layer.outer()),
        channels(layer.channels()),
        inner(layer.inner()),
        lanes(layer.inner() == 1 ? lanes_for(channels / width, kMostLanes) : 1),
        teams(ceil_div(channels / width, lanes.divisor())) {
    const std::int64_t loads = ceil_div(outer * layer.inner() * lanes.divisor(), kBlockThreads);
    if (loads <= kMostLoadsUnsplit) return;
    splits =
        std::min({ceil_div(loads, kBatch), ceil_div(kBlocksWanted, teams.divisor()), kMostSplits});
  }

  Grid grid() const { return {.blocks = teams.divisor() * splits}; }

  __device__ std::int64_t valid_values() const {
    if (!is_padded) return outer * inner.divisor();
    const std::int64_t rows = valid[0];
    return valid.accept(rows) ? rows * inner.divisor() : 0;
  }

  FloatArray x;
  const float *weight, *bias;
  IndexReader valid;
  bool is_padded, rectifies;
  std::int64_t outer, channels;
  Divider inner;
  Divider lanes, teams;  ///< Across the channels: the threads of a block, and the blocks.
  std::int64_t splits = 1;
};

/// A thread's part of a layer: kWidth channels, and every `step`-th of their values.
template <int kWidth>
struct Share {
  using Floats = Pack<float, kWidth>;
  using Sums = Pack<TwoSums, kWidth>;

  __device__ explicit Share(const Layer& of_layer)
      : layer(of_layer), count(layer.valid_values()), split(blockIdx.x), place(threadIdx.x) {
    channel = (layer.teams.peel(split) * lanes() + layer.lanes.peel(place)) * kWidth;
    exists = channel < layer.channels;
  }

  __device__ int lanes() const { return static_cast<int>(layer.lanes.divisor()); }
  __device__ int places() const { return kBlockThreads >> (__ffs(lanes()) - 1); }
  /// Whether this is the one thread that writes what its channels have once.
  __device__ bool leads() const { return exists && split == 0 && place == 0; }

  __device__ std::int64_t offset(std::int64_t index) const {
    if constexpr (kWidth > 1) return index * layer.channels + channel;
    const std::int64_t within = layer.inner.peel(index);
    return (index * layer.channels + channel) * layer.inner.divisor() + within;
  }

  __device__ Floats per_channel(const float* optional, float otherwise = 0) const {
    Floats values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values.at[i] = exists ? entry_or(optional, channel + i, otherwise) : otherwise;
    }
    return values;
  }

  /// Calls `use(load(offset), offset)` for this thread's values below `end`, with loads ahead.
  /// Beyond the valid ones it calls `pad(offset)`.
  template <class Load, class Use, class Pad>
  __device__ void walk(std::int64_t end, Load load, Use use, Pad pad) const {
    using Loaded = decltype(load(0));
    constexpr int kAhead = sizeof(Loaded) > std::size_t{2} * kVectorBytes ? kBatch / 2 : kBatch;
    const std::int64_t step = layer.splits * places();
    for (std::int64_t first = split * places() + place; exists && first < end;
         first += kAhead * step) {
      Loaded loaded[kAhead] = {};
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        if (first + i * step < count) loaded[i] = load(offset(first + i * step));
      }
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        const std::int64_t index = first + i * step;
        if (index < count) {
          use(loaded[i], offset(index));
        } else if (index < end) {
          pad(offset(index));
        }
      }
    }
  }

  /// The whole block must call.
  __device__ Sums combine(Sums sums) const {
    constexpr int kWarps = kBlockThreads / kWarp;
    __shared__ TwoSums of_warp[kWidth][kWarps][kMostLanes];
    const unsigned lane = threadIdx.x & (lanes() - 1);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const TwoSums sum = sum_in_group(sums.at[i], lanes(), kWarp);
      if (threadIdx.x % kWarp == lane) of_warp[i][threadIdx.x / kWarp][lane] = sum;
    }
    __syncthreads();
    sums = {};
#pragma unroll
    for (int i = 0; i < kWidth * kWarps; ++i) {
      sums.at[i % kWidth] = sums.at[i % kWidth] + of_warp[i % kWidth][i / kWidth][lane];
    }
    return sums;
  }

  /// The sums of `terms(load(offset), i)` over this block's split. The whole block must call.
  template <class Load, class Terms>
  __device__ Sums sum_split(Load load, Terms terms) const {
    Sums sums{};
    const auto add = [&](const auto& loaded, std::int64_t) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums.at[i] = sums.at[i] + terms(loaded, i);
    };
    walk(count, load, add, [](std::int64_t) {});
    return combine(sums);
  }

  __device__ void store(TwoSums* partial, const Sums& sums) const {
    if (exists && place == 0) store_pack(partial + split * layer.channels + channel, sums);
  }

  /// The sums of all splits. The whole block must call.
  __device__ Sums total(const TwoSums* partial) const {
    Sums sums{};
    for (std::int64_t each = place; exists && each < layer.splits; each += places()) {
      const Sums part = load_pack<kWidth>(partial + each * layer.channels + channel);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums.at[i] = sums.at[i] + part.at[i];
    }
    return combine(sums);
  }

  /// The threads of each warp share the samples. The whole warp must call.
  __device__ Floats guess_mean() const {
    const int in_warp = places() * kWarp / kBlockThreads;
    Floats total{};
#pragma unroll
    for (int turn = 0; turn < kMostLanes; ++turn) {
      const std::int64_t sample = std::int64_t{turn} * in_warp + (place & (in_warp - 1));
      if (!exists || count == 0 || sample >= kMeanSamples) break;
      const Floats x = layer.x.load<kWidth>(offset(sample * count / kMeanSamples));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total.at[i] += x.at[i];
    }
#pragma unroll
    for (float& sum : total.at) sum = combine_in_warp(sum, lanes(), kWarp, Plus{}) / kMeanSamples;
    return total;
  }

  __device__ Sums deviations_from(const Floats& centre) const {
    return sum_split([&](std::int64_t at) { return layer.x.fetch<kWidth>(at); },
                     [&](const Fetched<kWidth>& x, int i) {
                       return deviation(layer.x.decode(x, i), centre.at[i]);
                     });
  }

  const Layer& layer;
  std::int64_t count;  ///< Of the valid values of a channel.
  std::int64_t split, place, channel = 0;
  bool exists = false;
};

/// What takes x to its value before the residual. Both passes must get the same bits.
template <int kWidth>
struct Affine {
  using Floats = Pack<float, kWidth>;

  __device__ explicit Affine(const Share<kWidth>& share)
      : weight(share.per_channel(share.layer.weight, 1)),
        bias(share.per_channel(share.layer.bias)) {}

  __device__ float gain(int i) const { return scale.at[i] * weight.at[i]; }
  __device__ float operator()(float x, int i) const {
    return fmaf(x - mean.at[i], gain(i), bias.at[i]);
  }

  Floats weight, bias, mean{}, scale{};
};

struct Forward {
  FloatArray y;
  float *mean, *scale;
  FloatArray residual;
  const float *given_mean, *given_variance;
  float *running_mean, *running_variance;
  std::int64_t* batches;
  float momentum, eps;
  const IndexFault* fault;  ///< After a bad index the running statistics stay as they are.

  __device__ void record(std::int64_t channel, Moments moments, std::int64_t count) const {
    mean[channel] = moments.mean;
    scale[channel] = moments.scale(eps);
    if (running_mean == nullptr || count < 2 || fault->raised != 0) return;
    const auto blend = [&](float& old, float value) {
      old = fmaf(value, momentum, old * (1 - momentum));
    };
    blend(running_mean[channel], moments.mean);
    blend(running_variance[channel],
          moments.variance * (static_cast<float>(count) / static_cast<float>(count - 1)));
    if (channel == 0 && batches != nullptr) ++*batches;
  }
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads) batch_norm_sums(TwoSums* partial, Layer layer) {
  const Share<kWidth> share(layer);
  share.store(partial, share.deviations_from(share.guess_mean()));
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads, 2)
    batch_norm(Forward pass, const TwoSums* partial, Layer layer) {
  using Floats = Pack<float, kWidth>;
  const Share<kWidth> share(layer);
  Affine affine(share);
  Pack<Moments, kWidth> moments;
  if (pass.given_mean != nullptr) {
    const Floats mean = share.per_channel(pass.given_mean);
    const Floats variance = share.per_channel(pass.given_variance);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) moments.at[i] = {mean.at[i], variance.at[i]};
  } else {
    const Floats centre = share.guess_mean();
    const auto sums = layer.splits > 1 ? share.total(partial) : share.deviations_from(centre);
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      moments.at[i] = Moments::of(sums.at[i], centre.at[i], share.count);
  }
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    affine.mean.at[i] = moments.at[i].mean;
    affine.scale.at[i] = moments.at[i].scale(pass.eps);
  }

  struct Loaded {
    Fetched<kWidth> x, residual;
  };
  const auto load = [&](std::int64_t at) {
    return Loaded{layer.x.fetch<kWidth>(at),
                  pass.residual.exists() ? pass.residual.fetch<kWidth>(at) : Fetched<kWidth>{}};
  };
  const auto normalize = [&](const Loaded& loaded, std::int64_t at) {
    Floats y;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      float value = affine(layer.x.decode(loaded.x, i), i);
      if (pass.residual.exists()) value += pass.residual.decode(loaded.residual, i);
      y.at[i] = layer.rectifies && value < 0 ? 0 : value;
    }
    pass.y.store(at, y);
  };
  share.walk(layer.outer * layer.inner.divisor(), load, normalize,
             [&](std::int64_t at) { pass.y.store(at, Floats{}); });
  if (!share.leads()) return;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) pass.record(share.channel + i, moments.at[i], share.count);
}

struct Backward {
  FloatArray dx, dresidual, dy, y;
  float *dweight, *dbias;
  const float *mean, *scale;
  bool given_statistics;
};

/// Reads x, and the gradient g before the activation.
template <int kWidth>
struct Incoming {
  struct Loaded {
    Fetched<kWidth> x, dy, y;
  };

  __device__ Incoming(const Backward& of_pass, const Share<kWidth>& of_share)
      : pass(of_pass), share(of_share), affine(share) {
    affine.mean = share.per_channel(pass.mean);
    affine.scale = share.per_channel(pass.scale);
  }

  __device__ Loaded operator()(std::int64_t at) const {
    return {share.layer.x.template fetch<kWidth>(at), pass.dy.fetch<kWidth>(at),
            pass.y.exists() ? pass.y.fetch<kWidth>(at) : Fetched<kWidth>{}};
  }

  __device__ float x(const Loaded& loaded, int i) const {
    return share.layer.x.decode(loaded.x, i);
  }

  __device__ float g(const Loaded& loaded, int i) const {
    const float output = pass.y.exists() ? pass.y.decode(loaded.y, i) : affine(x(loaded, i), i);
    return share.layer.rectifies && output <= 0 ? 0 : pass.dy.decode(loaded.dy, i);
  }

  __device__ Pack<TwoSums, kWidth> sum_split() const {
    return share.sum_split(*this, [&](const Loaded& loaded, int i) {
      return TwoSums{g(loaded, i), g(loaded, i) * (x(loaded, i) - affine.mean.at[i])};
    });
  }

  const Backward& pass;
  const Share<kWidth>& share;
  Affine<kWidth> affine;
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    batch_norm_gradient_sums(TwoSums* partial, Backward pass, Layer layer) {
  const Share<kWidth> share(layer);
  share.store(partial, Incoming(pass, share).sum_split());
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads, 2)
    batch_norm_gradient(Backward pass, const TwoSums* partial, Layer layer) {
  using Floats = Pack<float, kWidth>;
  const Share<kWidth> share(layer);
  const Incoming incoming(pass, share);
  const Affine<kWidth>& affine = incoming.affine;
  // The sums become what dx lacks of g: a constant, and a multiple of x - mean.
  Pack<TwoSums, kWidth> taken = layer.splits > 1 ? share.total(partial) : incoming.sum_split();
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const float of_bias = taken.at[i].first;
    const float of_weight = taken.at[i].second * affine.scale.at[i];
    if (share.leads() && pass.dweight != nullptr) pass.dweight[share.channel + i] = of_weight;
    if (share.leads() && pass.dbias != nullptr) pass.dbias[share.channel + i] = of_bias;
    const float part = share_of(share.count);
    taken.at[i] = {of_bias * part, of_weight * affine.scale.at[i] * part};
  }
  if (!pass.dx.exists() && !pass.dresidual.exists()) return;

  const auto store = [&](std::int64_t at, const Floats& dx, const Floats& g) {
    if (pass.dresidual.exists()) pass.dresidual.store(at, g);
    if (pass.dx.exists()) pass.dx.store(at, dx);
  };
  const auto differentiate = [&](const auto& loaded, std::int64_t at) {
    Floats dx;
    Floats g;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      float result = g.at[i] = incoming.g(loaded, i);
      if (!pass.given_statistics) {
        result = fmaf(affine.mean.at[i] - incoming.x(loaded, i), taken.at[i].second,
                      result - taken.at[i].first);
      }
      dx.at[i] = result * affine.gain(i);
    }
    store(at, dx, g);
  };
  share.walk(layer.outer * layer.inner.divisor(), incoming, differentiate,
             [&](std::int64_t at) { store(at, {}, {}); });
}

/// How many channels a thread owns.
int width_for(const BatchNormLayer& layer, std::initializer_list<View> images) {
  const auto suits = [](const View& view) { return FloatArray(view).moves_in_quads(); };
  const bool in_quads = layer.inner() == 1 && layer.channels() % kQuad == 0 && suits(layer.x) &&
                        std::ranges::all_of(images, suits);
  return in_quads ? kQuad : 1;
}
int width_for(const BatchNorm& kernel) {
  return width_for(kernel.layer, {kernel.y, kernel.residual});
}
int width_for(const BatchNormGradient& kernel) {
  return width_for(kernel.layer, {kernel.dx, kernel.dresidual, kernel.dy, kernel.y});
}

Prepared room_for_sums(const auto& kernel, const CudaStream& stream) {
  const Layer layer(kernel.layer, width_for(kernel), stream);
  return {.scratch_bytes = layer.splits > 1 ? sizeof(TwoSums) * layer.splits * layer.channels : 0};
}

}  // namespace
}  // namespace cuda

Prepared prepare(const BatchNorm& kernel, CudaStream& stream) {
  return cuda::room_for_sums(kernel, stream);
}

Prepared prepare(const BatchNormGradient& kernel, CudaStream& stream) {
  return cuda::room_for_sums(kernel, stream);
}

void run(const BatchNorm& kernel, CudaStream& stream) {
  using namespace cuda;
  const bool in_quads = width_for(kernel) == kQuad;
  const Layer layer(kernel.layer, width_for(kernel), stream);
  auto* partial = static_cast<TwoSums*>(stream.scratch);
  if (!kernel.given_mean.defined() && layer.splits > 1) {
    enqueue(in_quads ? batch_norm_sums<kQuad> : batch_norm_sums<1>, layer.grid(), stream, partial,
            layer);
  }
  const bool rounds = kernel.layer.rounds;
  const Forward pass{
      .y = {kernel.y, rounds},
      .mean = kernel.mean.data(),
      .scale = kernel.scale.data(),
      .residual = {kernel.residual, rounds},
      .given_mean = floats_of(kernel.given_mean),
      .given_variance = floats_of(kernel.given_variance),
      .running_mean = floats_of(kernel.running_mean),
      .running_variance = floats_of(kernel.running_variance),
      .batches = kernel.batches.defined() ? kernel.batches.data<std::int64_t>() : nullptr,
      .momentum = kernel.momentum,
      .eps = kernel.eps,
      .fault = stream.fault};
  enqueue(in_quads ? batch_norm<kQuad> : batch_norm<1>, layer.grid(), stream, pass, partial, layer);
}

void run(const BatchNormGradient& kernel, CudaStream& stream) {
  using namespace cuda;
  const bool in_quads = width_for(kernel) == kQuad;
  const Layer layer(kernel.layer, width_for(kernel), stream);
  auto* partial = static_cast<TwoSums*>(stream.scratch);
  const bool rounds = kernel.layer.rounds;
  const Backward pass{.dx = {kernel.dx, rounds},
                      .dresidual = {kernel.dresidual, rounds},
                      .dy = {kernel.dy, rounds},
                      .y = {kernel.y, rounds},
                      .dweight = floats_of(kernel.dweight),
                      .dbias = floats_of(kernel.dbias),
                      .mean = floats_of(kernel.mean),
                      .scale = floats_of(kernel.scale),
                      .given_statistics = kernel.given_statistics};
  if (layer.splits > 1) {
    enqueue(in_quads ? batch_norm_gradient_sums<kQuad> : batch_norm_gradient_sums<1>, layer.grid(),
            stream, partial, pass, layer);
  }
  enqueue(in_quads ? batch_norm_gradient<kQuad> : batch_norm_gradient<1>, layer.grid(), stream,
          pass, partial, layer);
}

}  // namespace reprise::detail
