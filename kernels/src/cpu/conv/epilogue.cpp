// The epilogue of a FusedConv. Its arithmetic is that of the separate kernels, so no bit changes.
#include "cpu/conv/epilogue.h"

#include <cmath>

#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

void finish_channels(const FusedConv& kernel, std::int64_t first, std::int64_t count,
                     std::int64_t begin, std::int64_t end) {
  float* y = kernel.conv.y.data();
  const float* residual = kernel.residual.data();
  const std::int64_t plane = kernel.conv.y.numel() / kernel.conv.y.shape[1];
  const bool normalizes = kernel.mean.defined();
  const Vector low = splat(kernel.low);
  const Vector high = splat(kernel.high);
  for (std::int64_t channel = first; channel < first + count; ++channel) {
    const Entries own{channel};
    const float scale =
        normalizes ? 1 / std::sqrt(kernel.variance.data()[channel] + kernel.eps) : 1;
    const Vector gain = hn::Mul(splat(scale), own.load_or(kernel.weight, 1));
    const Vector mean = own.load_or(kernel.mean, 0);
    const Vector bias = own.load_or(kernel.bias, 0);
    Strip::along(channel * plane + begin, end - begin)
        .for_each([&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
          Vector value = load_up_to(y + at, lanes);
          if (normalizes) value = hn::MulAdd(hn::Sub(value, mean), gain, bias);
          if (residual != nullptr) value = hn::Add(value, load_up_to(residual + at, lanes));
          value = hn::IfThenElse(hn::Lt(value, low), low, value);
          store_first(hn::IfThenElse(hn::Gt(value, high), high, value), y + at, lanes);
        });
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

void Epilogue::apply(std::int64_t first, std::int64_t count, std::int64_t begin,
                     std::int64_t end) const {
  if (kernel_ != nullptr) REPRISE_DISPATCH(finish_channels)(*kernel_, first, count, begin, end);
}

}  // namespace reprise::detail::cpu
#endif
