// Which Highway targets are compiled. Include it before any of Highway's headers.
#pragma once

#if defined(REPRISE_HOST_TARGET)
// A first build has only the instruction set of the machine that it is made on.
#define HWY_BASELINE_TARGETS REPRISE_HOST_TARGET
#define HWY_COMPILE_ONLY_STATIC
#elif defined(__x86_64__)
// AVX-512, AVX2 and the baseline. Highway gives better targets lower bits.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#define HWY_COMPILE_ALL_ATTAINABLE
#else
// Baseline NEON. Highway's run-time check asks for the crypto extension, which a Raspberry Pi 4
// lacks, and the kernels need a vector length that is known when they are compiled, unlike SVE's.
#define HWY_COMPILE_ONLY_STATIC
#endif

#include "reprise/kernels/settings.h"

namespace reprise::detail::cpu {

template <class Function>
Function* for_instruction_set(Function* baseline, Function* avx2, Function* avx512) {
  switch (instruction_set()) {
    case InstructionSet::avx512: return avx512;
    case InstructionSet::avx2: return avx2;
    default: return baseline;
  }
}

}  // namespace reprise::detail::cpu

/// A pointer to the version of a per-target function for the instruction set in use. The choice is
/// the library's own: Highway's is shared with whatever else in the process uses Highway.
#if defined(REPRISE_HOST_TARGET)
// It still asks `instruction_set`, which throws on a processor that lacks the one there is.
#define REPRISE_DISPATCH(function)                                                         \
  cpu::for_instruction_set(&HWY_STATIC_DISPATCH(function), &HWY_STATIC_DISPATCH(function), \
                           &HWY_STATIC_DISPATCH(function))
#elif defined(__x86_64__)
#define REPRISE_DISPATCH(function) \
  cpu::for_instruction_set(&HWY_STATIC_DISPATCH(function), &N_AVX2::function, &N_AVX3::function)
#else
#define REPRISE_DISPATCH(function) (&HWY_STATIC_DISPATCH(function))
#endif
