// Winograd's input, filter and output transforms and their adjoints, unrolled and vectorised.
#include "cpu/conv/winograd_transforms.h"

#include "cpu/conv/winograd_matrices.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

template <int kForm, int kWhich>
void transform(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
               std::int64_t vectors) {
  static constexpr cpu::SmallMatrix kMatrix =
      cpu::winograd_matrices(cpu::kWinogradForms[kForm])[kWhich];
  constexpr int kOut = kMatrix.rows;
  constexpr int kIn = kMatrix.columns;
  // Unrolled, the coefficients are constants and the zeros among them cost nothing.
  for (; vectors > 0; --vectors, from += kLanes, to += kLanes) {
    Vector half[kIn][kOut];  // from M^T
    const float* source = from;
    REPRISE_UNROLL
    for (int i = 0; i < kIn; ++i) {
      Vector row[kIn];
      REPRISE_UNROLL
      for (int k = 0; k < kIn; ++k, source += from_stride) row[k] = hn::LoadU(kFloats, source);
      REPRISE_UNROLL
      for (int j = 0; j < kOut; ++j) {
        half[i][j] = hn::Zero(kFloats);
        REPRISE_UNROLL
        for (int k = 0; k < kIn; ++k) {
          if (kMatrix.at[j][k] == 0) continue;
          half[i][j] = hn::MulAdd(hn::Set(kFloats, kMatrix.at[j][k]), row[k], half[i][j]);
        }
      }
    }
    float* target = to;
    REPRISE_UNROLL
    for (int i = 0; i < kOut; ++i) {
      REPRISE_UNROLL
      for (int j = 0; j < kOut; ++j, target += to_stride) {
        Vector sum = hn::Zero(kFloats);
        REPRISE_UNROLL
        for (int k = 0; k < kIn; ++k) {
          if (kMatrix.at[i][k] == 0) continue;
          sum = hn::MulAdd(hn::Set(kFloats, kMatrix.at[i][k]), half[k][j], sum);
        }
        hn::StoreU(sum, kFloats, target);
      }
    }
  }
}

template <int kForm>
constexpr cpu::WinogradTransforms kTransforms{transform<kForm, 0>, transform<kForm, 1>,
                                              transform<kForm, 2>, transform<kForm, 3>,
                                              transform<kForm, 4>, transform<kForm, 5>};

const cpu::WinogradTransforms& transforms_of(int form) {
  static constexpr cpu::WinogradTransforms kAll[] = {kTransforms<0>, kTransforms<1>, kTransforms<2>,
                                                     kTransforms<3>};
  static_assert(std::size(kAll) == std::size(cpu::kWinogradForms));
  return kAll[form];
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

const WinogradTransforms& winograd_transforms(int form) {
  return REPRISE_DISPATCH(transforms_of)(form);
}

}  // namespace reprise::detail::cpu
#endif
