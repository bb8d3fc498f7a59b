// Each pass is three kernels. Blocks take two sums over their share of a channel, or of up to a
// warp of channels where those are innermost. A thread for each channel then adds the blocks' sums
// in order, and a thread for each element writes the result. There is no atomic, so it repeats.
#include "reprise/kernels/detail/batch_norm.h"

#include "cuda/divider.cuh"
#include "cuda/index_reader.cuh"
#include "cuda/moments.cuh"
#include "cuda/views.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// A thread adds at least this many elements, and a channel has at most this many blocks.
constexpr std::int64_t kLeastPerThread = 16;
constexpr std::int64_t kMostSplits = 256;

struct Layer {
  Layer(const BatchNormLayer& layer, const CudaStream& stream)
      : x(floats_of(layer.x)),
        weight(floats_of(layer.weight)),
        bias(floats_of(layer.bias)),
        valid(layer.valid_rows, layer.outer() + 1, stream),
        is_padded(layer.valid_rows.defined()),
        rectifies(layer.activation == Activation::relu),
        outer(layer.outer()),
        channels(layer.channels()),
        inner(layer.inner()),
        lanes(layer.inner() == 1 ? lanes_for(layer.channels()) : 1),
        teams(ceil_div(layer.channels(), lanes.divisor())),
        splits(std::clamp<std::int64_t>(
            ceil_div(outer * layer.inner() * lanes.divisor(), kBlockThreads * kLeastPerThread), 1,
            kMostSplits)) {}

  Grid sum_grid() const { return {.blocks = teams.divisor() * splits}; }
  /// Each split's sums, and then the conclusions.
  std::size_t scratch_bytes() const { return sizeof(TwoSums) * (splits + 1) * channels.divisor(); }

  __device__ std::int64_t rows() const {
    if (!is_padded) return outer;
    const std::int64_t count = valid[0];
    return valid.accept(count) ? count : 0;
  }
  __device__ std::int64_t values() const { return rows() * inner.divisor(); }

  /// Where a channel's value number `index` is.
  __device__ std::int64_t offset(std::int64_t channel, std::int64_t index) const {
    const std::int64_t within = inner.peel(index);
    return (index * channels.divisor() + channel) * inner.divisor() + within;
  }

  /// The channel of an element, or -1 in the padding.
  __device__ std::int64_t channel_at(std::int64_t offset) const {
    inner.peel(offset);
    const std::int64_t channel = channels.peel(offset);
    return offset < rows() ? channel : -1;
  }

  __device__ float guess_mean(std::int64_t channel) const {
    const std::int64_t count = values();
    float total = 0;
    for (int i = 0; i < kMeanSamples && count > 0; ++i) {
      total += x[offset(channel, i * count / kMeanSamples)];
    }
    return total / kMeanSamples;
  }

  /// Adds this block's share of `terms_of(channel)(offset)` into `partial`.
  template <class TermsOf>
  __device__ void sum(TwoSums* partial, TermsOf terms_of) const {
    std::int64_t split = blockIdx.x;
    std::int64_t place = threadIdx.x;
    const std::int64_t channel = teams.peel(split) * lanes.divisor() + lanes.peel(place);
    const int places = kBlockThreads / static_cast<int>(lanes.divisor());
    const bool exists = channel < channels.divisor();
    TwoSums sums{};
    if (exists) {
      const auto terms = terms_of(channel);
      const std::int64_t count = values();
      for (std::int64_t i = split * places + place; i < count; i += splits * places) {
        sums = sums + terms(offset(channel, i));
      }
    }
    sums = sum_in_group(sums, static_cast<int>(lanes.divisor()), kBlockThreads);
    if (exists && place == 0) partial[split * channels.divisor() + channel] = sums;
  }

  __device__ TwoSums total(const TwoSums* partial, std::int64_t channel) const {
    TwoSums sums{};
    for (std::int64_t i = 0; i < splits; ++i)
      sums = sums + partial[i * channels.divisor() + channel];
    return sums;
  }

  const float *x, *weight, *bias;
  IndexReader valid;
  bool is_padded, rectifies;
  std::int64_t outer;
  Divider channels, inner;
  Divider lanes, teams;  ///< The channels of a block, and how many blocks take them all.
  std::int64_t splits;
};

struct Statistics {
  float *mean, *scale;
};

/// What takes x to its value before the residual. Both passes must get the same bits.
struct Affine {
  __device__ Affine(const Layer& layer, Statistics statistics, std::int64_t channel)
      : mean(statistics.mean[channel]),
        gain(statistics.scale[channel] * entry_or(layer.weight, channel, 1)),
        bias(entry_or(layer.bias, channel, 0)) {}

  __device__ float operator()(float x) const { return fmaf(x - mean, gain, bias); }

  float mean, gain, bias;
};

__global__ void batch_norm_sums(TwoSums* partial, Layer layer) {
  layer.sum(partial, [&](std::int64_t channel) {
    return [&, centre = layer.guess_mean(channel)](std::int64_t at) {
      return deviation(layer.x[at], centre);
    };
  });
}

struct Running {
  float *mean, *variance;
  std::int64_t* batches;
  float momentum;
};

__global__ void batch_norm_statistics(Statistics statistics, Running running,
                                      const TwoSums* partial, const float* given_mean,
                                      const float* given_variance, Layer layer, float eps) {
  const std::int64_t channel = thread_index();
  if (channel >= layer.channels.divisor()) return;
  const std::int64_t count = layer.values();
  const Moments moments =
      given_mean != nullptr
          ? Moments{given_mean[channel], given_variance[channel]}
          : Moments::of(layer.total(partial, channel), layer.guess_mean(channel), count);
  statistics.mean[channel] = moments.mean;
  statistics.scale[channel] = moments.scale(eps);
  if (running.mean == nullptr || count < 2) return;
  const auto blend = [&](float& old, float value) {
    old = fmaf(value, running.momentum, old * (1 - running.momentum));
  };
  blend(running.mean[channel], moments.mean);
  blend(running.variance[channel],
        moments.variance * (static_cast<float>(count) / static_cast<float>(count - 1)));
  if (channel == 0 && running.batches != nullptr) ++*running.batches;
}

__global__ void batch_norm(float* y, const float* residual, Statistics statistics, Layer layer,
                           std::int64_t elements) {
  const std::int64_t at = thread_index();
  if (at >= elements) return;
  const std::int64_t channel = layer.channel_at(at);
  float value = 0;
  if (channel >= 0) {
    value = Affine(layer, statistics, channel)(layer.x[at]);
    if (residual != nullptr) value += residual[at];
  }
  y[at] = layer.rectifies && value < 0 ? 0 : value;
}

/// The gradient before the activation.
struct Incoming {
  const float *dy, *y;

  __device__ float at(std::int64_t offset, const Layer& layer, const Affine& affine,
                      float x) const {
    const bool was_cut = layer.rectifies && (y != nullptr ? y[offset] : affine(x)) <= 0;
    return was_cut ? 0 : dy[offset];
  }
};

__global__ void batch_norm_gradient_sums(TwoSums* partial, Incoming incoming, Statistics statistics,
                                         Layer layer) {
  layer.sum(partial, [&](std::int64_t channel) {
    return [&, affine = Affine(layer, statistics, channel)](std::int64_t at) {
      const float x = layer.x[at];
      const float g = incoming.at(at, layer, affine, x);
      return TwoSums{g, g * (x - affine.mean)};
    };
  });
}

/// `taken` is what dx lacks of g: a constant, and a multiple of x - mean.
__global__ void batch_norm_parameter_gradients(float* dweight, float* dbias, TwoSums* taken,
                                               const TwoSums* partial, const float* scale,
                                               Layer layer) {
  const std::int64_t channel = thread_index();
  if (channel >= layer.channels.divisor()) return;
  const TwoSums sums = layer.total(partial, channel);
  const float of_weight = sums.second * scale[channel];
  if (dweight != nullptr) dweight[channel] = of_weight;
  if (dbias != nullptr) dbias[channel] = sums.first;
  const float share = share_of(layer.values());
  taken[channel] = {sums.first * share, of_weight * scale[channel] * share};
}

__global__ void batch_norm_gradient(float* dx, float* dresidual, const TwoSums* taken,
                                    Incoming incoming, Statistics statistics, Layer layer,
                                    std::int64_t elements) {
  const std::int64_t at = thread_index();
  if (at >= elements) return;
  const std::int64_t channel = layer.channel_at(at);
  float g = 0;
  float result = 0;
  if (channel >= 0) {
    const Affine affine(layer, statistics, channel);
    const float x = layer.x[at];
    result = g = incoming.at(at, layer, affine, x);
    if (taken != nullptr) {
      const TwoSums part = taken[channel];
      result = fmaf(affine.mean - x, part.second, g - part.first);
    }
    result *= affine.gain;
  }
  if (dresidual != nullptr) dresidual[at] = g;
  if (dx != nullptr) dx[at] = result;
}

}  // namespace
}  // namespace cuda

Prepared prepare(const BatchNorm& kernel, CudaStream& stream) {
  return {.scratch_bytes = cuda::Layer(kernel.layer, stream).scratch_bytes()};
}

Prepared prepare(const BatchNormGradient& kernel, CudaStream& stream) {
  return {.scratch_bytes = cuda::Layer(kernel.layer, stream).scratch_bytes()};
}

void run(const BatchNorm& kernel, CudaStream& stream) {
  using cuda::floats_of;
  const cuda::Layer layer(kernel.layer, stream);
  const cuda::Statistics statistics{kernel.mean.data(), kernel.scale.data()};
  auto* partial = static_cast<cuda::TwoSums*>(stream.scratch);
  if (!kernel.given_mean.defined()) {
    cuda::enqueue(cuda::batch_norm_sums, layer.sum_grid(), stream, partial, layer);
  }
  const cuda::Running running{
      floats_of(kernel.running_mean), floats_of(kernel.running_variance),
      kernel.batches.defined() ? kernel.batches.data<std::int64_t>() : nullptr, kernel.momentum};
  cuda::enqueue(cuda::batch_norm_statistics, cuda::threads(kernel.layer.channels()), stream,
                statistics, running, partial, floats_of(kernel.given_mean),
                floats_of(kernel.given_variance), layer, kernel.eps);
  cuda::enqueue(cuda::batch_norm, cuda::threads(kernel.y.numel()), stream, kernel.y.data(),
                floats_of(kernel.residual), statistics, layer, kernel.y.numel());
}

void run(const BatchNormGradient& kernel, CudaStream& stream) {
  using cuda::floats_of;
  const cuda::Layer layer(kernel.layer, stream);
  const cuda::Statistics statistics{floats_of(kernel.mean), floats_of(kernel.scale)};
  const cuda::Incoming incoming{kernel.dy.data(), floats_of(kernel.y)};
  auto* partial = static_cast<cuda::TwoSums*>(stream.scratch);
  cuda::TwoSums* taken = partial + layer.splits * kernel.layer.channels();
  cuda::enqueue(cuda::batch_norm_gradient_sums, layer.sum_grid(), stream, partial, incoming,
                statistics, layer);
  cuda::enqueue(cuda::batch_norm_parameter_gradients, cuda::threads(kernel.layer.channels()),
                stream, floats_of(kernel.dweight), floats_of(kernel.dbias), taken, partial,
                statistics.scale, layer);
  if (!kernel.dx.defined() && !kernel.dresidual.defined()) return;
  cuda::enqueue(cuda::batch_norm_gradient, cuda::threads(kernel.dy.numel()), stream,
                floats_of(kernel.dx), floats_of(kernel.dresidual),
                kernel.given_statistics ? nullptr : taken, incoming, statistics, layer,
                kernel.dy.numel());
}

}  // namespace reprise::detail
