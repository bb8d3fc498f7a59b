// Depthwise convolution, as sums of shifted arrays.
//
// A task owns channels. It packs one with its padding, and with each phase of the stride apart, so
// that a tap is one offset into a flat array, whatever the batch, stride and dilation. A packed
// row of outputs is as long as one of inputs; what lies beyond its end is computed and dropped.
#include "cpu/conv/dense_methods.h"
#include "cpu/conv/workspace.h"
#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

template <int kTaps, int kRows>
HWY_INLINE void add_chain(Vector (&sums)[kRows], const float* x, std::int64_t pitch,
                          const cpu::TapChain& chain, const float* weights) {
  if constexpr (kTaps > 1) {
    if (chain.count < kTaps) return add_chain<kTaps - 1>(sums, x, pitch, chain, weights);
  }
  Vector factors[kTaps];
  REPRISE_UNROLL
  for (int k = 0; k < kTaps; ++k) factors[k] = splat(weights[chain.places[k]]);
  x += chain.offset;
  REPRISE_UNROLL
  for (int row = 0; row < kRows + kTaps - 1; ++row, x += pitch) {
    Vector input = hn::LoadU(kFloats, x);
    keep_in_register(input);
    REPRISE_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      if (row >= k && row - k < kRows) sums[row - k] = hn::MulAdd(input, factors[k], sums[row - k]);
    }
  }
}

template <int kRows>
void sum_rows(float* y, const float* x, std::int64_t pitch, std::span<const cpu::TapChain> chains,
              const float* weights) {
  for (std::int64_t at = 0; at < pitch; at += kLanes) {
    Vector sums[kRows];
    REPRISE_UNROLL
    for (Vector& sum : sums) sum = hn::Zero(kFloats);
    for (const cpu::TapChain& chain : chains) {
      add_chain<cpu::TapChain::kMostTaps>(sums, x + at, pitch, chain, weights);
    }
    REPRISE_UNROLL
    for (int i = 0; i < kRows; ++i) hn::StoreU(sums[i], kFloats, y + at + i * pitch);
  }
}

/// y[i] = sum over taps of their weight * x[i + their offset]. It goes on past `count`, by up to
/// four pitches and a vector.
void sum_taps(float* y, const float* x, std::int64_t count, std::int64_t pitch,
              std::span<const cpu::TapChain> chains, const float* weights) {
  std::int64_t at = 0;
  for (; at + 4 * pitch < count; at += 8 * pitch)
    sum_rows<8>(y + at, x + at, pitch, chains, weights);
  if (at < count) sum_rows<4>(y + at, x + at, pitch, chains, weights);
}

/// dweights[tap.place] = sum over i of dy[i] * x[i + tap.offset]
void correlate_taps(float* dweights, const float* dy, const float* x, std::int64_t count,
                    std::span<const cpu::DepthwiseTap> taps) {
  constexpr std::size_t kTogether = 5;
  constexpr std::int64_t kPiece = 2048;  // It stays in L1, and keeps a long sum accurate.
  std::fill_n(dweights, taps.size(), 0.f);
  for (std::int64_t begin = 0; begin < count; begin += kPiece) {
    const std::int64_t end = std::min(count, begin + kPiece);
    for (std::size_t first = 0; first < taps.size(); first += kTogether) {
      Vector sums[kTogether];
      const float* from[kTogether];
      REPRISE_UNROLL
      for (std::size_t i = 0; i < kTogether; ++i) {
        sums[i] = hn::Zero(kFloats);
        from[i] = x + taps[std::min(first + i, taps.size() - 1)].offset;
      }
      for (std::int64_t at = begin; at < end; at += kLanes) {
        const Vector factor = hn::Load(kFloats, dy + at);
        REPRISE_UNROLL
        for (std::size_t i = 0; i < kTogether; ++i) {
          sums[i] = hn::MulAdd(hn::LoadU(kFloats, from[i] + at), factor, sums[i]);
        }
      }
      REPRISE_UNROLL
      for (std::size_t i = 0; i < kTogether; ++i) {
        if (first + i < taps.size()) dweights[taps[first + i].place] += sum_of_lanes(sums[i]);
      }
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {
namespace {

std::vector<TapChain> chains_of(std::vector<DepthwiseTap> taps, std::int64_t pitch) {
  std::ranges::sort(taps, {}, &DepthwiseTap::offset);
  std::vector<TapChain> chains;
  for (const DepthwiseTap& tap : taps) {
    const auto found = std::ranges::find_if(chains, [&](const TapChain& chain) {
      return chain.count < TapChain::kMostTaps && chain.offset + chain.count * pitch == tap.offset;
    });
    TapChain& chain =
        found != chains.end() ? *found : chains.emplace_back(TapChain{tap.offset, 0, {}});
    chain.places[chain.count++] = tap.place;
  }
  return chains;
}

/// The padded input, with a place for each phase of the stride.
TileAxis phases_of(const WindowAxis& window, std::int64_t extent) {
  const std::int64_t read = window.outputs(extent) + (window.extent() - 1) / window.stride;
  return {extent, std::max(read, ceil_div(extent + window.padding, window.stride)), window.stride,
          even_shifts(-window.padding, window.stride)};
}

class Depthwise {
 public:
  explicit Depthwise(const ConvGeometry& g) : g_(g) {
    const auto& [down, across] = g.window;
    const Tiles inputs{g.batch, phases_of(down, g.height), phases_of(across, g.width)};
    const Tiles outputs{g.batch,
                        {g.out_height(), g.out_height(), 1, {0}},
                        {g.out_width(), inputs.across.tiles, 1, {0}}};
    phase_size_ = round_up(inputs.lanes(), vector_lanes());
    in_size_ = inputs.places() * phase_size_;
    out_size_ = round_up(outputs.lanes(), vector_lanes());
    input_map_.aim(inputs, 0, phase_size_ / vector_lanes());
    output_map_.aim(outputs, 0, out_size_ / vector_lanes());

    std::vector<std::vector<DepthwiseTap>> reversed_taps(inputs.places());
    for (std::int64_t place = 0; place < g.window.taps(); ++place) {
      const std::int64_t row = place / across.size * down.dilation;
      const std::int64_t column = place % across.size * across.dilation;
      const std::int64_t phase = row % down.stride * across.stride + column % across.stride;
      const std::int64_t shift =
          (row / down.stride * inputs.across.tiles + column / across.stride) * g.batch;
      taps_.push_back({place, phase * phase_size_ + shift});
      reversed_taps[phase].push_back({place, -shift});
      margin_ = std::max(margin_, round_up(shift, vector_lanes()));
    }
    // Most loads span two cache lines, so sharing them between rows is what counts.
    constexpr std::int64_t kFewestRows = 4;
    const std::int64_t row = inputs.across.tiles * g.batch;
    const bool has_rows =
        g.out_height() >= kFewestRows && down.size > 1 && 2 * row >= vector_lanes();
    pitch_ = has_rows ? row : vector_lanes();
    overrun_ = kFewestRows * pitch_ + vector_lanes();
    chains_ = chains_of(taps_, pitch_);
    for (const auto& taps : reversed_taps) reversed_chains_.push_back(chains_of(taps, pitch_));
  }

  static const Depthwise& of(const CpuStream& stream) {
    return *static_cast<const Depthwise*>(stream.state);
  }

  void forward(const Conv& kernel, const Epilogue& epilogue) const {
    constexpr std::int64_t kSmallChannel = 1024;
    // Several small channels share the decoding of the maps.
    const std::int64_t together =
        in_size_ <= kSmallChannel || input_map_.is_costly_to_decode() ? 4 : 1;
    const auto sum = REPRISE_DISPATCH(sum_taps);
    kernels::parallel_for(
        g_.in, round_up(grain(), together), [&](std::int64_t begin, std::int64_t end) {
          const auto [x, y] = Workspace::of_this_thread().floats(
              together * in_size_ + margin_ + overrun_, together * out_size_ + overrun_);
          for (std::int64_t first = begin; first < end; first += together) {
            const std::int64_t count = std::min(together, end - first);
            input_map_.gather(kernel.x.data() + first * g_.in_plane(), count, x);
            for (std::int64_t i = 0; i < count; ++i) {
              sum(y + i * out_size_, x + i * in_size_, out_size_, pitch_, chains_,
                  kernel.weight.data() + (first + i) * g_.window.taps());
            }
            float* results = kernel.y.data() + first * g_.out_plane();
            output_map_.store(y, count, results,
                              kernel.bias.defined() ? kernel.bias.data() + first : nullptr,
                              kernel.activation);
            epilogue.apply(results, count, g_.out_plane());
          }
        });
  }

  void backward(const ConvGradient& kernel) const {
    const auto sum = REPRISE_DISPATCH(sum_taps);
    const auto correlate = REPRISE_DISPATCH(correlate_taps);
    kernels::parallel_for(g_.in, grain(), [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t slack = margin_ + overrun_;
      const auto [x, padded_dy] =
          Workspace::of_this_thread().floats(in_size_ + slack, phase_size_ + slack);
      float* dy = padded_dy + margin_;
      std::fill_n(padded_dy, margin_, 0.f);
      std::fill(dy + out_size_, padded_dy + phase_size_ + slack, 0.f);
      for (std::int64_t channel = begin; channel < end; ++channel) {
        const std::int64_t filter = channel * g_.window.taps();
        output_map_.gather(kernel.dy.data() + channel * g_.out_plane(), 1, dy);
        if (kernel.dweight.defined()) {
          input_map_.gather(kernel.x.data() + channel * g_.in_plane(), 1, x);
          std::fill_n(x + in_size_, slack, 0.f);
          correlate(kernel.dweight.data() + filter, dy, x, out_size_, taps_);
        }
        if (!kernel.dx.defined()) continue;
        for (std::int64_t phase = 0; phase < std::ssize(reversed_chains_); ++phase) {
          sum(x + phase * phase_size_, dy, phase_size_, pitch_, reversed_chains_[phase],
              kernel.weight.data() + filter);
        }
        input_map_.store(x, 1, kernel.dx.data() + channel * g_.in_plane());
      }
    });
  }

 private:
  std::int64_t grain() const { return items_per_task(in_size_); }

  ConvGeometry g_;
  LaneMap input_map_, output_map_;
  std::int64_t phase_size_ = 0, in_size_ = 0, out_size_ = 0;  // Packed, of one channel.
  std::int64_t margin_ = 0;                                   // The furthest that a tap reaches.
  std::vector<DepthwiseTap> taps_;
  std::int64_t pitch_ = 0, overrun_ = 0;  // Of sum_taps.
  std::vector<TapChain> chains_;
  std::vector<std::vector<TapChain>> reversed_chains_;  // By phase: from an input to its outputs.
};

bool is_depthwise(const ConvGeometry& g) {
  // Beyond these, most of what is packed would never be read.
  constexpr std::int64_t kWidestStride = 4;
  constexpr std::int64_t kMostPadding = 8;
  const auto& [down, across] = g.window;
  const auto padded = [](const WindowAxis& axis, std::int64_t extent) {
    return static_cast<double>(extent + 2 * axis.padding);
  };
  return g.groups > 1 && g.groups == g.in && g.in == g.out &&
         std::max(down.stride, across.stride) <= kWidestStride &&
         padded(down, g.height) * padded(across, g.width) <=
             static_cast<double>(kMostPadding * std::max<std::int64_t>(g.height * g.width, 64));
}

double depthwise_cycles(const ConvGeometry& g) {
  constexpr double kPackingCycles = 4;
  return static_cast<double>(g.in * ceil_div(g.out_plane(), vector_lanes())) *
         (static_cast<double>(g.window.taps()) + kPackingCycles);
}

}  // namespace

const DenseMethod& depthwise_method() {
  static constexpr DenseMethod kDepthwise{
      .name = "depthwise",
      .serves = is_depthwise,
      .cycles = depthwise_cycles,
      .prepare = [](const ConvGeometry& g,
                    ConvPass) { return Prepared{.state = std::make_shared<Depthwise>(g)}; },
      .forward = [](const ConvGeometry&, const Conv& kernel, const Epilogue& epilogue,
                    const CpuStream& stream) { Depthwise::of(stream).forward(kernel, epilogue); },
      .backward = [](const ConvGeometry&, const ConvGradient& kernel,
                     const CpuStream& stream) { Depthwise::of(stream).backward(kernel); },
      .backward_spreads_outliers = true};
  return kDepthwise;
}

}  // namespace reprise::detail::cpu
#endif
