// The epilogue of a FusedConv. Its arithmetic is that of the separate kernels, so no bit changes.
#include "cpu/conv/epilogue.h"

#include <span>

#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

void find_gains(const FusedConv& kernel, std::span<float> gains) {
  for (std::int64_t first = 0; first < std::ssize(gains); first += kLanes) {
    const Entries some{first, std::min(kLanes, std::ssize(gains) - first)};
    const Moments given{splat(0), some.load(kernel.variance.data())};
    some.store(hn::Mul(given.scale(kernel.eps), some.load_or(kernel.weight, 1)), gains.data());
  }
}

/// `gains` is null without a batch norm.
void finish_channels(const FusedConv& kernel, const float* gains, std::int64_t plane,
                     std::int64_t start, std::int64_t channels, std::int64_t positions) {
  float* y = kernel.conv.y.data();
  const float* residual = kernel.residual.data();
  const Vector low = splat(kernel.low);
  const Vector high = splat(kernel.high);
  for (Entries own{start / plane}; channels > 0; --channels, ++own.first, start += plane) {
    const Vector gain = splat(gains != nullptr ? gains[own.first] : 1);
    const Vector mean = own.load_or(kernel.mean, 0);
    const Vector bias = own.load_or(kernel.bias, 0);
    Strip::along(start, positions)
        .for_each([&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
          Vector value = load_up_to(y + at, lanes);
          if (gains != nullptr) value = hn::MulAdd(hn::Sub(value, mean), gain, bias);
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

Epilogue::Epilogue(const FusedConv& kernel)
    : kernel_(&kernel),
      plane_(kernel.conv.y.numel() / kernel.conv.y.shape[1]),
      gains_(kernel.mean.numel()) {
  REPRISE_DISPATCH(find_gains)(kernel, gains_);
}

void Epilogue::apply(const float* first, std::int64_t channels, std::int64_t positions) const {
  if (!has_work()) return;
  const auto finish = REPRISE_DISPATCH(finish_channels);
  finish(*kernel_, gains_.empty() ? nullptr : gains_.data(), plane_, first - kernel_->conv.y.data(),
         channels, positions);
}

}  // namespace reprise::detail::cpu
#endif
