// Batch norm and its gradient on the CPU. The variance takes one pass, over shifted data.
//
// Each pass takes two sums of every channel, and then writes its result.
//
// Where a channel's values are consecutive (inner > 1) a task owns whole channels, so the second
// reading finds them in its cache and memory is crossed once. In a matrix of rows (inner = 1) a
// lane owns a channel and a task a block of rows, and the blocks' sums are added up in between.
#include "reprise/kernels/detail/batch_norm.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

/// What takes x to its value before the residual. Both passes must get the same bits.
struct Affine {
  template <class Kernel>
  HWY_INLINE Affine(const Kernel& kernel, Entries channels)
      : mean(channels.load(kernel.mean.data())),
        gain(hn::Mul(channels.load(kernel.scale.data()), channels.load_or(kernel.layer.weight, 1))),
        bias(channels.load_or(kernel.layer.bias, 0)) {}

  HWY_INLINE Vector of_centred(Vector centred) const { return hn::MulAdd(centred, gain, bias); }

  Vector mean, gain, bias;
};

// A pass has `begin`, `sum`, `conclude` and `write`, which are called in that order for any
// channels. What `conclude` returns is handed to `write`.

struct Forward {
  const BatchNorm& kernel;
  std::int64_t rows;

  HWY_INLINE bool needs_sums() const { return !kernel.given_mean.defined(); }

  /// Leaves a guess in `mean`.
  HWY_INLINE void begin(Entries channels) const {
    const BatchNormLayer& layer = kernel.layer;
    const std::int64_t inner = layer.inner();
    const std::int64_t pitch = layer.channels() * inner;
    const std::int64_t width = inner == 1 ? channels.count : std::min(inner, kLanes);
    const std::int64_t samples = std::min(kMeanSamples, rows * ceil_div(inner, kLanes));
    Vector total = hn::Zero(kFloats);
    for (std::int64_t i = 0; i < samples; ++i) {
      const std::int64_t within = inner == 1 ? 0 : i * (inner - width) / samples;
      const std::int64_t at = i * rows / samples * pitch + channels.first * inner + within;
      total = hn::Add(total, load_up_to(layer.x.data() + at, width));
    }
    if (inner > 1) total = hn::SumOfLanes(kFloats, total);
    const std::int64_t count = std::max<std::int64_t>(inner == 1 ? samples : samples * width, 1);
    channels.store(hn::Div(total, splat(static_cast<float>(count))), kernel.mean.data());
  }

  HWY_INLINE TwoSums sum(Entries channels, Strip strip) const {
    return strip.deviations(kernel.layer.x.data(), channels.load(kernel.mean.data()));
  }

  HWY_INLINE TwoSums conclude(Entries channels, const TwoSums& sums) const {
    const std::int64_t count = rows * kernel.layer.inner();
    const Moments moments = needs_sums()
                                ? Moments::of(sums, channels.load(kernel.mean.data()), count)
                                : Moments{channels.load(kernel.given_mean.data()),
                                          channels.load(kernel.given_variance.data())};
    channels.store(moments.mean, kernel.mean.data());
    channels.store(moments.scale(kernel.eps), kernel.scale.data());
    if (kernel.running_mean.defined() && count > 1) {
      const Vector unbias = splat(static_cast<float>(count) / static_cast<float>(count - 1));
      blend(channels, moments.mean, kernel.running_mean.data());
      blend(channels, hn::Mul(moments.variance, unbias), kernel.running_variance.data());
    }
    return {};
  }

  HWY_INLINE void blend(Entries channels, Vector value, float* running) const {
    const Vector kept = hn::Mul(channels.load(running), splat(1 - kernel.momentum));
    channels.store(hn::MulAdd(value, splat(kernel.momentum), kept), running);
  }

  HWY_INLINE void write(Entries channels, Strip strip, const TwoSums&) const {
    const Affine affine(kernel, channels);
    const float* x = kernel.layer.x.data();
    const float* residual = kernel.residual.data();
    const bool rectifies = kernel.layer.activation == Activation::relu;
    float* y = kernel.y.data();
    strip.for_each([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      Vector value = affine.of_centred(hn::Sub(load_up_to(x + at, lanes), affine.mean));
      if (residual != nullptr) value = hn::Add(value, load_up_to(residual + at, lanes));
      store_first(rectifies ? relu(value) : value, y + at, lanes);
    });
  }
};

/// With g the gradient before the activation, and means over a channel:
/// dx = gain * (g - mean(g) - (x - mean) * scale^2 * mean(g * (x - mean))).
struct Backward {
  const BatchNormGradient& kernel;
  std::int64_t rows;

  struct Element {
    Vector g, centred;
  };

  struct Reader {
    Affine affine;
    const float *x, *dy, *y;
    bool rectified;

    HWY_INLINE Element operator()(std::int64_t at, std::int64_t lanes) const {
      const Vector centred = hn::Sub(load_up_to(x + at, lanes), affine.mean);
      const Vector g = load_up_to(dy + at, lanes);
      if (!rectified) return {g, centred};
      const Vector result = y != nullptr ? load_up_to(y + at, lanes) : affine.of_centred(centred);
      return {hn::IfThenZeroElse(hn::Le(result, hn::Zero(kFloats)), g), centred};
    }
  };

  HWY_INLINE Reader reader(Entries channels) const {
    return {Affine(kernel, channels), kernel.layer.x.data(), kernel.dy.data(), kernel.y.data(),
            kernel.layer.activation == Activation::relu};
  }

  static HWY_INLINE bool needs_sums() { return true; }
  static HWY_INLINE void begin(Entries) {}

  HWY_INLINE TwoSums sum(Entries channels, Strip strip) const {
    const Reader read = reader(channels);
    float* dresidual = kernel.dresidual.defined() ? kernel.dresidual.data() : nullptr;
    return strip.sum([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      const Element element = read(at, lanes);
      if (dresidual != nullptr) store_first(element.g, dresidual + at, lanes);
      return TwoSums{element.g, hn::Mul(element.g, element.centred)};
    });
  }

  /// What is taken from g: a constant, and a multiple of x - mean.
  HWY_INLINE TwoSums conclude(Entries channels, const TwoSums& sums) const {
    const Vector scale = channels.load(kernel.scale.data());
    const Vector dweight = hn::Mul(sums.second, scale);
    channels.store_if_wanted(sums.first, kernel.dbias);
    channels.store_if_wanted(dweight, kernel.dweight);
    const Vector share = splat(1 / static_cast<float>(rows * kernel.layer.inner()));
    return {hn::Mul(sums.first, share), hn::Mul(hn::Mul(dweight, scale), share)};
  }

  HWY_INLINE void write(Entries channels, Strip strip, const TwoSums& taken) const {
    if (!kernel.dx.defined()) return;
    Reader read = reader(channels);
    if (kernel.dresidual.defined()) {  // It holds g.
      read.dy = kernel.dresidual.data();
      read.rectified = false;
    }
    const bool given = kernel.given_statistics;
    float* dx = kernel.dx.data();
    strip.for_each([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      const auto [g, centred] = read(at, lanes);
      const Vector rest = given ? g : hn::NegMulAdd(centred, taken.second, hn::Sub(g, taken.first));
      store_first(hn::Mul(rest, read.affine.gain), dx + at, lanes);
    });
  }
};

template <class Pass>
void sweep_channels(const Pass& pass) {
  const BatchNormLayer& layer = pass.kernel.layer;
  const std::int64_t inner = layer.inner();
  const std::int64_t pitch = layer.channels() * inner;
  const auto task = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t channel = begin; channel < end; ++channel) {
      TwoSums sums;
      if (pass.needs_sums()) {
        pass.begin({channel});
        for (std::int64_t row = 0; row < pass.rows; ++row) {
          sums.add(pass.sum({channel}, Strip::along(row * pitch + channel * inner, inner)));
        }
      }
      const TwoSums conclusion = pass.conclude({channel}, sums.over_lanes());
      for (std::int64_t row = 0; row < pass.rows; ++row) {
        pass.write({channel}, Strip::along(row * pitch + channel * inner, inner), conclusion);
      }
    }
  };
  kernels::parallel_for(layer.channels(), cpu::items_per_task(layer.outer() * inner), task);
}

/// `scratch` has two rows for each block's sums. The first two then take the conclusions.
template <class Pass>
void sweep_rows(const Pass& pass, std::int64_t block_rows, float* scratch) {
  const std::int64_t width = pass.kernel.layer.channels();
  const auto channels_at = [=](std::int64_t first) {
    return Entries{first, std::min(kLanes, width - first)};
  };
  const auto strip_of = [=](Entries channels, std::int64_t begin, std::int64_t end) {
    return Strip::down(begin * width + channels.first, end - begin, width, channels.count);
  };

  if (pass.needs_sums()) {
    for (std::int64_t first = 0; first < width; first += kLanes) pass.begin(channels_at(first));
    kernels::parallel_for(pass.rows, block_rows, [&](std::int64_t begin, std::int64_t end) {
      float* block = scratch + begin / block_rows * 2 * width;
      for (std::int64_t first = 0; first < width; first += kLanes) {
        const Entries channels = channels_at(first);
        const TwoSums sums = pass.sum(channels, strip_of(channels, begin, end));
        channels.store(sums.first, block);
        channels.store(sums.second, block + width);
      }
    });
  }
  const std::int64_t blocks = pass.needs_sums() ? ceil_div(pass.rows, block_rows) : 0;
  for (std::int64_t first = 0; first < width; first += kLanes) {
    const Entries channels = channels_at(first);
    const Strip of_blocks = Strip::down(first, blocks, 2 * width, channels.count);
    const TwoSums conclusion =
        pass.conclude(channels, {of_blocks.total(scratch), of_blocks.total(scratch + width)});
    channels.store(conclusion.first, scratch);
    channels.store(conclusion.second, scratch + width);
  }
  kernels::parallel_for(pass.rows, block_rows, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = 0; first < width; first += kLanes) {
      const Entries channels = channels_at(first);
      pass.write(channels, strip_of(channels, begin, end),
                 {channels.load(scratch), channels.load(scratch + width)});
    }
  });
}

template <class Pass>
void sweep(const Pass& pass, std::int64_t block_rows, float* scratch) {
  pass.kernel.layer.inner() == 1 ? sweep_rows(pass, block_rows, scratch) : sweep_channels(pass);
}

}  // namespace

void batch_norm(const BatchNorm& kernel, std::int64_t rows, std::int64_t block_rows,
                float* scratch) {
  sweep(Forward{kernel, rows}, block_rows, scratch);
}

void batch_norm_gradient(const BatchNormGradient& kernel, std::int64_t rows,
                         std::int64_t block_rows, float* scratch) {
  sweep(Backward{kernel, rows}, block_rows, scratch);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

std::int64_t block_rows(const BatchNormLayer& layer) {
  constexpr std::int64_t kLeast = 32;  // So that the blocks' sums are few beside the elements.
  return std::max(kLeast, cpu::items_per_task(layer.channels()));
}

Prepared scratch_for(const BatchNormLayer& layer) {
  if (layer.inner() != 1) return {};
  const std::int64_t blocks = std::max<std::int64_t>(ceil_div(layer.outer(), block_rows(layer)), 1);
  return {.scratch_bytes = 2 * sizeof(float) * blocks * layer.channels()};
}

std::int64_t valid_rows(const BatchNormLayer& layer, const CpuStream& stream) {
  const In& count = layer.valid_rows;
  if (!count.defined()) return layer.outer();
  const std::int64_t rows =
      count.dtype == DType::int32 ? *count.data<std::int32_t>() : *count.data<std::int64_t>();
  cpu::check_index(rows, layer.outer() + 1, stream);
  return rows;
}

void clear_padding(const Out& result, std::int64_t rows) {
  if (!result.defined()) return;
  std::fill(result.data() + rows * result.shape[1] * result.shape[2],
            result.data() + result.numel(), 0.f);
}

}  // namespace

Prepared prepare(const BatchNorm& kernel, CpuStream&) { return scratch_for(kernel.layer); }
Prepared prepare(const BatchNormGradient& kernel, CpuStream&) { return scratch_for(kernel.layer); }

void run(const BatchNorm& kernel, CpuStream& stream) {
  const std::int64_t rows = valid_rows(kernel.layer, stream);
  REPRISE_DISPATCH(batch_norm)
  (kernel, rows, block_rows(kernel.layer), static_cast<float*>(stream.scratch));
  clear_padding(kernel.y, rows);
  if (kernel.batches.defined() && rows * kernel.layer.inner() > 1) {
    ++*kernel.batches.data<std::int64_t>();
  }
}

void run(const BatchNormGradient& kernel, CpuStream& stream) {
  const std::int64_t rows = valid_rows(kernel.layer, stream);
  REPRISE_DISPATCH(batch_norm_gradient)
  (kernel, rows, block_rows(kernel.layer), static_cast<float*>(stream.scratch));
  clear_padding(kernel.dx, rows);
  clear_padding(kernel.dresidual, rows);
}

}  // namespace reprise::detail
#endif
