// Layer norm, RMS norm and their gradients on the CPU.
//
// A task owns whole rows and passes over each while it is in L1. In the gradient it also sums the
// weight's and the bias's terms over its rows; the number of tasks follows from the shape alone,
// and their sums are added in order.
//
// A row is measured from its first element, so that a large mean costs its sums no digits.
#include "reprise/kernels/detail/layer_norm.h"

#include <cmath>

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

/// Calls `body(i, lanes)` for each vector of a row. The whole ones need no mask.
template <class Body>
HWY_INLINE void for_vectors(std::int64_t width, const Body& body) {
  std::int64_t i = 0;
  for (; i + kLanes <= width; i += kLanes) body(i, kLanes);
  if (i < width) body(i, width - i);
}

HWY_INLINE Vector load_or(const float* row, std::int64_t i, std::int64_t lanes, float otherwise) {
  return row != nullptr ? load_first(row + i, lanes) : hn::Set(kFloats, otherwise);
}

void normalize_rows(const LayerNorm& kernel, std::int64_t begin, std::int64_t end) {
  const std::int64_t width = kernel.x.shape[1];
  const auto count = static_cast<float>(width);
  const float* weight = kernel.weight.data();
  const float* bias = kernel.bias.data();
  for (std::int64_t row = begin; row < end; ++row) {
    const float* x = kernel.x.data() + row * width;
    float* y = kernel.y.data() + row * width;
    const Strip strip = Strip::along(0, width);
    const Vector origin = splat(kernel.centres ? x[0] : 0);
    const Vector mean =
        splat(kernel.centres ? sum_of_lanes(strip.deviations(x, origin).first) / count : 0);
    const auto centred = [=](std::int64_t i, std::int64_t lanes) REPRISE_INLINED {
      return hn::Sub(hn::Sub(load_up_to(x + i, lanes), origin), mean);
    };
    const auto square = [=](std::int64_t i, std::int64_t lanes) REPRISE_INLINED {
      const Vector distance = centred(i, lanes);
      return TwoSums{hn::Mul(distance, distance)};
    };
    const Vector squares = strip.sum(square).first;
    const float rstd = 1 / std::sqrt(sum_of_lanes(squares) / count + kernel.eps);
    for_vectors(width, [&](std::int64_t i, std::int64_t lanes) HWY_ATTR {
      const Vector unit = hn::Mul(centred(i, lanes), splat(rstd));
      store_first(hn::MulAdd(unit, load_or(weight, i, lanes, 1), load_or(bias, i, lanes, 0)), y + i,
                  lanes);
    });
    kernel.mean.data()[row] = hn::GetLane(hn::Add(origin, mean));
    kernel.rstd.data()[row] = rstd;
  }
}

/// With u the normalised row and g = dy * weight: dx = rstd * (g - mean(g) - u * mean(g * u)).
/// `sums` is [2, width], for the weight and the bias.
void differentiate_rows(const LayerNormGradient& kernel, std::int64_t begin, std::int64_t end,
                        float* sums) {
  const std::int64_t width = kernel.x.shape[1];
  const auto count = static_cast<float>(width);
  const float* weight = kernel.weight.data();
  std::fill_n(sums, 2 * width, 0.f);
  for (std::int64_t row = begin; row < end; ++row) {
    const float* x = kernel.x.data() + row * width;
    const float* dy = kernel.dy.data() + row * width;
    const float* addend = kernel.addend.defined() ? kernel.addend.data() + row * width : nullptr;
    float* dx = kernel.dx.data() + row * width;
    const Vector mean = hn::Set(kFloats, kernel.mean.data()[row]);
    const Vector rstd = hn::Set(kFloats, kernel.rstd.data()[row]);
    Vector plain = hn::Zero(kFloats);
    Vector along = hn::Zero(kFloats);
    for_vectors(width, [&](std::int64_t i, std::int64_t lanes) HWY_ATTR {
      const Vector u = hn::Mul(hn::Sub(load_first(x + i, lanes), mean), rstd);
      const Vector incoming = load_first(dy + i, lanes);
      const Vector g = hn::Mul(incoming, load_or(weight, i, lanes, 1));
      plain = hn::Add(plain, g);
      along = hn::MulAdd(g, u, along);
      store_first(hn::MulAdd(incoming, u, load_first(sums + i, lanes)), sums + i, lanes);
      store_first(hn::Add(incoming, load_first(sums + width + i, lanes)), sums + width + i, lanes);
    });
    plain = hn::Set(kFloats, kernel.centres ? sum_of_lanes(plain) / count : 0);
    along = hn::Set(kFloats, sum_of_lanes(along) / count);
    for_vectors(width, [&](std::int64_t i, std::int64_t lanes) HWY_ATTR {
      const Vector u = hn::Mul(hn::Sub(load_first(x + i, lanes), mean), rstd);
      const Vector g = hn::Mul(load_first(dy + i, lanes), load_or(weight, i, lanes, 1));
      const Vector rest = hn::NegMulAdd(u, along, hn::Sub(g, plain));
      store_first(hn::MulAdd(rest, rstd, load_or(addend, i, lanes, 0)), dx + i, lanes);
    });
  }
}

}  // namespace
}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

std::int64_t rows_per_part(const In& x) {
  constexpr std::int64_t kMaxParts = 64;
  return std::max(cpu::items_per_task(x.shape[1]), ceil_div(x.shape[0], kMaxParts));
}

std::int64_t count_parts(const In& x) { return ceil_div(x.shape[0], rows_per_part(x)); }

/// The floats from one part's sums to the next's. Parts share no cache line.
std::int64_t part_stride(const In& x) { return round_up(2 * x.shape[1], 16); }

}  // namespace

void run(const LayerNorm& kernel, CpuStream&) {
  kernels::parallel_for(kernel.x.shape[0], cpu::items_per_task(kernel.x.shape[1]),
                        [&](std::int64_t begin, std::int64_t end) {
                          REPRISE_DISPATCH(normalize_rows)(kernel, begin, end);
                        });
}

Prepared prepare(const LayerNormGradient& kernel, CpuStream&) {
  return {.scratch_bytes = count_parts(kernel.x) * part_stride(kernel.x) * sizeof(float)};
}

void run(const LayerNormGradient& kernel, CpuStream& stream) {
  const std::int64_t width = kernel.x.shape[1];
  const std::int64_t rows = rows_per_part(kernel.x);
  const std::int64_t stride = part_stride(kernel.x);
  auto* sums = static_cast<float*>(stream.scratch);
  kernels::parallel_for(kernel.x.shape[0], rows, [&](std::int64_t begin, std::int64_t end) {
    REPRISE_DISPATCH(differentiate_rows)(kernel, begin, end, sums + begin / rows * stride);
  });
  const auto add_parts = [&](const Out& result, std::int64_t first) {
    if (!result.defined()) return;
    float* total = result.data();
    std::fill_n(total, width, 0.f);
    for (std::int64_t part = 0; part < count_parts(kernel.x); ++part) {
      for (std::int64_t i = 0; i < width; ++i) total[i] += sums[part * stride + first + i];
    }
  };
  add_parts(kernel.dweight, 0);
  add_parts(kernel.dbias, width);
}

}  // namespace reprise::detail
#endif
