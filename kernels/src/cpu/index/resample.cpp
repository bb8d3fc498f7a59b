// Resampling along one or two axes on the CPU.
//
// Where the inner axis fills a vector, each result is a weighted sum of rows. Otherwise a vector
// spans several positions. Its sources for a tap usually lie close together, so it takes one load
// and one shuffle, which a table gives for all of the outer axis. Rows are blended first, one at
// a time, in the cache.
#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"
#include "reprise/kernels/detail/indexing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/index/resample.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// One tap of one vector of results.
struct VectorTap {
  std::int32_t places[kLanes];  ///< From `start` on.
  float weights[kLanes];
  std::int64_t start;
  bool is_near;  ///< Whether one load holds all the places.
};

std::size_t resample_scratch_bytes(const Resample& kernel) {
  const std::int64_t inner = kernel.y.shape[2];
  if (inner >= kLanes) return 0;
  return ceil_div(kernel.y.shape[1] * inner, kLanes) * kernel.weights.shape[0] * sizeof(VectorTap);
}

/// The taps of one axis, whose positions each hold `width` floats: at least a vector.
struct Blender {
  Blender(const In& tap_sources, const In& tap_weights, std::int64_t floats)
      : sources(tap_sources.data<std::int32_t>()),
        weights(tap_weights.data()),
        most(tap_weights.shape[0]),
        count(tap_weights.shape[1]),
        width(floats) {}

  HWY_INLINE std::int64_t taps_of(std::int64_t m) const {
    std::int64_t taps = 0;
    while (taps < most && weights[taps * count + m] != 0) ++taps;
    return taps;
  }

  /// A count of taps that is known here keeps them in registers.
  template <int kTaps>
  HWY_INLINE void blend_few(float* y, const float* x, std::int64_t m) const {
    const float* from[kTaps];
    float shares[kTaps];
    for (int tap = 0; tap < kTaps; ++tap) {
      from[tap] = x + sources[tap * count + m] * width;
      shares[tap] = weights[tap * count + m];
    }
    for (std::int64_t first = 0, last = width - kLanes; first < last + kLanes; first += kLanes) {
      const std::int64_t i = std::min(first, last);  // The last vector overlaps.
      Vector sum = hn::Mul(splat(shares[0]), load_whole(from[0] + i));
      REPRISE_UNROLL
      for (int tap = 1; tap < kTaps; ++tap) {
        sum = hn::MulAdd(splat(shares[tap]), load_whole(from[tap] + i), sum);
      }
      hn::StoreU(sum, kFloats, y + i);
    }
  }

  HWY_INLINE void blend(float* y, const float* x, std::int64_t m) const {
    const std::int64_t taps = taps_of(m);
    if (taps == 1) return blend_few<1>(y, x, m);
    if (taps == 2) return blend_few<2>(y, x, m);
    if (taps == 4) return blend_few<4>(y, x, m);
    for (std::int64_t first = 0; first < width; first += kLanes) {
      const std::int64_t i = std::min(first, width - kLanes);
      Vector sum = hn::Zero(kFloats);
      for (std::int64_t at = m; at < taps * count; at += count) {
        sum = hn::MulAdd(splat(weights[at]), load_whole(x + sources[at] * width + i), sum);
      }
      hn::StoreU(sum, kFloats, y + i);
    }
  }

  const std::int32_t* sources;
  const float* weights;
  std::int64_t most, count, width;
};

/// Calls `part(y[o], x[o], first, last)` for the items from `begin` to `end`, of which each o has
/// `items`.
template <class Part>
HWY_INLINE void for_each_line(const Resample& kernel, std::int64_t items, std::int64_t begin,
                              std::int64_t end, const Part& part) {
  static_assert(Resample::kLongestRow <= cpu::kThreadBufferFloats);
  const std::int64_t inputs = kernel.x.shape[1] * kernel.x.shape[2];
  const std::int64_t outputs = kernel.y.shape[1] * kernel.y.shape[2];
  const std::int64_t rows = kernel.rows(), image_size = kernel.input_rows() * inputs;
  const bool has_rows = kernel.row_weights.defined();
  const Blender down(has_rows ? kernel.row_sources : kernel.sources,
                     has_rows ? kernel.row_weights : kernel.weights, inputs);
  float* const blended = cpu::thread_buffer();
  const float* image = kernel.x.data() + begin / items / rows * image_size;
  float* y = kernel.y.data() + begin / items * outputs;
  std::int64_t row = begin / items % rows;
  for (std::int64_t first = begin % items; begin < end; begin += items - first, first = 0) {
    const float* x = image;
    if (has_rows && down.taps_of(row) == 1 && down.weights[row] == 1) {
      x += down.sources[row] * inputs;
    } else if (has_rows) {
      down.blend(blended, image, row);
      x = blended;
    }
    part(y, x, first, std::min(items, first + end - begin));
    y += outputs;
    if (++row == rows) row = 0, image += image_size;
  }
}

void resample_runs(const Resample& kernel, std::int64_t begin, std::int64_t end) {
  const Blender across(kernel.sources, kernel.weights, kernel.y.shape[2]);
  for_each_line(kernel, across.count, begin, end,
                [across](float* y, const float* x, std::int64_t m, std::int64_t last)
                    REPRISE_INLINED {
                      for (; m < last; ++m) across.blend(y + m * across.width, x, m);
                    });
}

VectorTap vector_tap(const Resample& kernel, std::int64_t vector, std::int64_t tap) {
  const std::int64_t count = kernel.y.shape[1];
  const std::int64_t inner = kernel.y.shape[2];
  const float* weights = kernel.weights.data() + tap * count;
  const std::int32_t* sources = kernel.sources.data<std::int32_t>() + tap * count;
  VectorTap result{.start = kernel.x.shape[1] * inner - 1};
  std::int64_t places[kLanes] = {};
  std::int64_t last = 0;
  std::int64_t m = vector * kLanes / inner;
  for (std::int64_t lane = 0, i = vector * kLanes % inner; lane < kLanes && m < count; ++lane) {
    if (weights[m] != 0) {
      result.weights[lane] = weights[m];
      places[lane] = sources[m] * inner + i;
      result.start = std::min(result.start, places[lane]);
      last = std::max(last, places[lane]);
    }
    if (++i == inner) i = 0, ++m;
  }
  for (std::int64_t lane = 0; lane < kLanes; ++lane) {
    result.places[lane] =
        static_cast<std::int32_t>(std::max<std::int64_t>(places[lane] - result.start, 0));
  }
  result.is_near = last - result.start < kLanes;
  return result;
}

/// `begin` and `end` count the vectors of all results.
void resample_lanes(const Resample& kernel, const VectorTap* table, std::int64_t begin,
                    std::int64_t end) {
  constexpr hn::RebindToSigned<Floats> kPlaces;
  const std::int64_t inputs = kernel.x.shape[1] * kernel.x.shape[2];
  const std::int64_t outputs = kernel.y.shape[1] * kernel.y.shape[2];
  const std::int64_t taps = kernel.weights.shape[0];
  const auto line = [=](float* y, const float* x, std::int64_t vector,
                        std::int64_t last) REPRISE_INLINED {
    for (; vector < last; ++vector) {
      Vector sum = hn::Zero(kFloats);
      for (const VectorTap* tap = table + vector * taps; tap < table + (vector + 1) * taps; ++tap) {
        const Vector values =
            tap->is_near
                ? hn::TableLookupLanes(
                      load_up_to(x + tap->start, std::min(kLanes, inputs - tap->start)),
                      hn::SetTableIndices(kFloats, tap->places))
                : hn::GatherIndex(kFloats, x + tap->start, hn::LoadU(kPlaces, tap->places));
        const Vector weights = load_whole(tap->weights);
        sum = hn::IfThenElse(hn::Eq(weights, hn::Zero(kFloats)), sum,
                             hn::MulAdd(weights, values, sum));
      }
      store_first(sum, y + vector * kLanes, std::min(kLanes, outputs - vector * kLanes));
    }
  };
  for_each_line(kernel, ceil_div(outputs, kLanes), begin, end, line);
}

void resample(const Resample& kernel, void* scratch) {
  const std::int64_t outer = kernel.y.shape[0];
  const std::int64_t count = kernel.y.shape[1];
  const std::int64_t inner = kernel.y.shape[2];
  if (inner >= kLanes) {
    return kernels::parallel_for(
        outer * count, cpu::items_per_task(inner) * 4,
        [&](std::int64_t begin, std::int64_t end) { resample_runs(kernel, begin, end); });
  }
  const std::int64_t taps = kernel.weights.shape[0];
  const std::int64_t vectors = ceil_div(count * inner, kLanes);
  auto* table = static_cast<VectorTap*>(scratch);
  kernels::parallel_for(vectors * taps, cpu::items_per_task(8 * kLanes),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (; begin < end; ++begin)
                            table[begin] = vector_tap(kernel, begin / taps, begin % taps);
                        });
  kernels::parallel_for(
      outer * vectors, cpu::items_per_task(kLanes) * 2,
      [&](std::int64_t begin, std::int64_t end) { resample_lanes(kernel, table, begin, end); });
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

Prepared prepare(const Resample& kernel, CpuStream&) {
  return {.scratch_bytes = REPRISE_DISPATCH(resample_scratch_bytes)(kernel)};
}

void run(const Resample& kernel, CpuStream& stream) {
  if (kernel.y.numel() > 0) REPRISE_DISPATCH(resample)(kernel, stream.scratch);
}

}  // namespace reprise::detail
#endif
