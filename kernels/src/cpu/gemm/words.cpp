// Converts a product's operands to words. See words.h.
//
// Highway lacks AVX512-BF16, so that path is in intrinsics. The plain one is its reference.
#include "cpu/gemm/words.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/elementwise/block_copy.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/dims.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace reprise::detail::cpu {
namespace {

using Pair = std::array<BFloat16, 2>;

/// The runs of one conversion. Pairs form `along` a run, or else across two neighbouring runs.
template <class T>
struct Runs {
  const T* from;
  std::int64_t stride, count, length;
  float* to;
  std::int64_t to_stride;
};

template <class T>
void pair_plainly(const Runs<T>& runs, bool along) {
  const auto at = [&](std::int64_t run, std::int64_t i) {
    const bool exists = run < runs.count && i < runs.length;
    return BFloat16(exists ? static_cast<float>(runs.from[run * runs.stride + i]) : 0.f);
  };
  for (std::int64_t run = 0; run < words_of(runs.count, !along); ++run) {
    for (std::int64_t i = 0; i < words_of(runs.length, along); ++i) {
      const Pair pair = along ? Pair{at(run, 2 * i), at(run, 2 * i + 1)}
                              : Pair{at(2 * run, i), at(2 * run + 1, i)};
      runs.to[run * runs.to_stride + i] = std::bit_cast<float>(pair);
    }
  }
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics)
#define REPRISE_BF16_TARGET [[gnu::target("avx512f,avx512bw,avx512vl,avx512bf16,bmi2")]]

constexpr std::int64_t kVectorWords = 16;

/// A bit for each of the first `count` of 32 lanes.
REPRISE_BF16_TARGET inline std::uint32_t first_lanes(std::int64_t count) {
  return _bzhi_u32(~0U, static_cast<unsigned>(std::min(count, 2 * kVectorWords)));
}

/// Sixteen numbers from `low` and then sixteen from `high`, rounded. `lanes` has a bit for each.
REPRISE_BF16_TARGET inline __m512i load_halves(const float* low, const float* high,
                                               std::uint32_t lanes) {
  return reinterpret_cast<__m512i>(
      _mm512_cvtne2ps_pbh(_mm512_maskz_loadu_ps(static_cast<__mmask16>(lanes >> 16), high),
                          _mm512_maskz_loadu_ps(static_cast<__mmask16>(lanes), low)));
}

REPRISE_BF16_TARGET inline __m512i load_halves(const BFloat16* low, const BFloat16* high,
                                               std::uint32_t lanes) {
  return _mm512_mask_loadu_epi16(_mm512_maskz_loadu_epi16(lanes & 0xFFFF, low), lanes & ~0xFFFFU,
                                 high - kVectorWords);
}

template <class T>
REPRISE_BF16_TARGET void pair_along(Runs<T> runs) {
  const std::int64_t whole = runs.length / (2 * kVectorWords) * kVectorWords;
  const std::int64_t left = runs.length - 2 * whole;
  for (; runs.count > 0; --runs.count, runs.from += runs.stride, runs.to += runs.to_stride) {
    const T* from = runs.from;
    for (std::int64_t i = 0; i < whole; i += kVectorWords, from += 2 * kVectorWords) {
      _mm512_storeu_si512(runs.to + i, load_halves(from, from + kVectorWords, ~0U));
    }
    if (left == 0) continue;
    _mm512_mask_storeu_epi32(runs.to + whole, static_cast<__mmask16>(first_lanes((left + 1) / 2)),
                             load_halves(from, from + kVectorWords, first_lanes(left)));
  }
}

template <class T>
REPRISE_BF16_TARGET void pair_across(Runs<T> runs) {
  constexpr std::int64_t kRunsAhead = 12;  // They are too short for the hardware prefetcher.
  const __m512i interleaved =
      _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8, 23, 7, 22, 6,
                       21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
  const std::int64_t whole = runs.length / kVectorWords * kVectorWords;
  for (; runs.count > 0; runs.count -= 2, runs.from += 2 * runs.stride, runs.to += runs.to_stride) {
    const T* low = runs.from;
    const T* high = runs.count > 1 ? low + runs.stride : low;
    const std::uint32_t copies = runs.count > 1 ? 0x10001 : 1;
    for (std::int64_t i = 0; i < whole; i += kVectorWords) {
      __builtin_prefetch(low + kRunsAhead * runs.stride + i);
      __builtin_prefetch(high + kRunsAhead * runs.stride + i);
      const __m512i halves = load_halves(low + i, high + i, 0xFFFF * copies);
      _mm512_storeu_si512(runs.to + i, _mm512_permutexvar_epi16(interleaved, halves));
    }
    if (whole == runs.length) continue;
    const std::uint32_t lanes = first_lanes(runs.length - whole);
    const __m512i halves = load_halves(low + whole, high + whole, lanes * copies);
    _mm512_mask_storeu_epi32(runs.to + whole, static_cast<__mmask16>(lanes),
                             _mm512_permutexvar_epi16(interleaved, halves));
  }
}

#undef REPRISE_BF16_TARGET
// NOLINTEND(portability-simd-intrinsics)
#endif

template <class T>
void pair(const Runs<T>& runs, bool along) {
#ifdef __x86_64__
  if (uses_bf16_instructions()) return along ? pair_along(runs) : pair_across(runs);
#endif
  pair_plainly(runs, along);
}

void convert_runs(Matrix from, std::int64_t count, std::int64_t length, bool in_pairs, bool along,
                  float* to, std::int64_t to_stride) {
  if (!from.is_bf16)
    return pair(Runs{from.data, from.row_stride, count, length, to, to_stride}, along);
  const auto* narrow = reinterpret_cast<const BFloat16*>(from.data);
  if (in_pairs) return pair(Runs{narrow, from.row_stride, count, length, to, to_stride}, along);
  for (std::int64_t run = 0; run < count; ++run) {
    widen(narrow + run * from.row_stride, to + run * to_stride, length);
  }
}

}  // namespace

void convert_along(Matrix from, std::int64_t lines, std::int64_t depth, bool in_pairs, float* to,
                   std::int64_t to_stride) {
  convert_runs(from, lines, depth, in_pairs, /*along=*/true, to, to_stride);
}

void convert_across(Matrix from, std::int64_t depth, std::int64_t columns, bool in_pairs, float* to,
                    std::int64_t to_stride) {
  convert_runs(from, depth, columns, in_pairs, /*along=*/false, to, to_stride);
}

void convert_panel(Matrix b, std::int64_t depth, std::int64_t columns, bool in_pairs, float* to,
                   std::int64_t to_stride) {
  if (b.column_stride == 1) return convert_across(b, depth, columns, in_pairs, to, to_stride);
  constexpr std::int64_t kLines = 16, kWords = 256;
  constexpr std::int64_t kStride = kWords + 16;  // An odd number of cache lines.
  alignas(64) float lines[kLines * kStride];
  const std::int64_t piece = in_pairs ? 2 * kWords : kWords;
  for (std::int64_t j = 0; j < columns; j += kLines) {
    const std::int64_t count = std::min(kLines, columns - j);
    for (std::int64_t k = 0; k < depth; k += piece) {
      const std::int64_t length = std::min(piece, depth - k);
      convert_along(b.from(k, j).transposed(), count, length, in_pairs, lines, kStride);
      transpose(lines, kStride, to + words_of(k, in_pairs) * to_stride + j, to_stride, count,
                words_of(length, in_pairs));
    }
  }
}

float add_pair_product(float sum, float a, float b) {
  const auto left = std::bit_cast<Pair>(a), right = std::bit_cast<Pair>(b);
  // Each product is exact in float32.
  sum += static_cast<float>(left[1]) * static_cast<float>(right[1]);
  return sum + static_cast<float>(left[0]) * static_cast<float>(right[0]);
}

}  // namespace reprise::detail::cpu
