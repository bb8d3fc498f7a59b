// Floats in global memory that are stored as float32 or as bfloat16. Which it is, is decided as the
// kernel runs, so one kernel serves all mixtures of its operands.
#pragma once

#include <cstdint>

#include "cuda/runtime/pack.cuh"
#include "reprise/kernels/bfloat16.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Neighbouring elements as they lie in memory. Nothing waits for a load until they are decoded.
template <int kSize>
struct Fetched {
  Pack<std::uint32_t, kSize> words;
};

/// Both rounded to nearest, in one register. From sm_80 on.
__device__ inline std::uint32_t to_bf16_pair([[maybe_unused]] float low,
                                             [[maybe_unused]] float high) {
  std::uint32_t bits = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
#endif
  return bits;
}

__device__ inline float rounded_to_bf16(float x) { return __uint_as_float(to_bf16_pair(0, x)); }

/// The element at `place` of those that `words` hold in pairs.
__device__ inline float half_of(const std::uint32_t* words, int place) {
  const std::uint32_t word = words[place / 2];
  return __uint_as_float(place % 2 == 0 ? word << 16 : word & 0xFFFF0000);
}

/// A pack of kSize elements must be aligned to its size, except where a function says `up_to`.
struct FloatArray {
  FloatArray() = default;
  /// With `always_rounds`, float32 elements pass through bfloat16 too.
  FloatArray(const View& view, bool always_rounds = false)
      : address(view.defined() ? view.address : nullptr),
        is_bf16(view.dtype == DType::bfloat16),
        rounds(always_rounds && !is_bf16) {}

  __host__ __device__ bool exists() const { return address != nullptr; }
  /// Whether every fourth element starts an aligned pack.
  bool moves_in_quads() const { return is_aligned(address, kVectorBytes / (is_bf16 ? 2 : 1)); }

  template <int kSize>
  __device__ Fetched<kSize> fetch(std::int64_t at) const {
    if (!is_bf16) return {load_pack<kSize>(elements<std::uint32_t>(at))};
    if constexpr (kSize == 1) {
      return {{{*elements<std::uint16_t>(at)}}};
    } else {
      const auto pairs =
          load_pack<kSize / 2>(reinterpret_cast<std::uint32_t*>(elements<BFloat16>(at)));
      Fetched<kSize> fetched{};
#pragma unroll
      for (int i = 0; i < kSize / 2; ++i) fetched.words.at[i] = pairs.at[i];
      return fetched;
    }
  }

  template <int kSize>
  __device__ float decode(const Fetched<kSize>& fetched, int i = 0) const {
    const float value =
        is_bf16 ? half_of(fetched.words.at, i) : __uint_as_float(fetched.words.at[i]);
    return rounds ? rounded_to_bf16(value) : value;
  }

  template <int kSize>
  __device__ Pack<float, kSize> load(std::int64_t at) const {
    const Fetched<kSize> fetched = fetch<kSize>(at);
    Pack<float, kSize> values;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values.at[i] = decode(fetched, i);
    return values;
  }

  __device__ float operator[](std::int64_t at) const { return decode(fetch<1>(at)); }

  template <int kSize>
  __device__ void store(std::int64_t at, Pack<float, kSize> values) const {
#pragma unroll
    for (float& value : values.at) value = rounds ? rounded_to_bf16(value) : value;
    is_bf16 ? store_pack(elements<BFloat16>(at), converted<BFloat16>(values))
            : store_pack(elements<float>(at), values);
  }

  __device__ void store(std::int64_t at, float value) const { store<1>(at, {{value}}); }

  /// At any place where `left` elements remain, in an array that does not always round.
  template <int kSize>
  __device__ Pack<float, kSize> load_up_to(std::int64_t at, std::int64_t left) const {
    return is_bf16 ? converted<float>(cuda::load_up_to<kSize>(elements<BFloat16>(at), left))
                   : cuda::load_up_to<kSize>(elements<float>(at), left);
  }

  template <int kSize>
  __device__ void store_up_to(std::int64_t at, std::int64_t left,
                              const Pack<float, kSize>& values) const {
    is_bf16 ? cuda::store_up_to(elements<BFloat16>(at), left, converted<BFloat16>(values))
            : cuda::store_up_to(elements<float>(at), left, values);
  }

  /// The elements from `at` on.
  __device__ FloatArray operator+(std::int64_t at) const {
    FloatArray rest = *this;
    rest.address = is_bf16 ? static_cast<void*>(elements<BFloat16>(at)) : elements<float>(at);
    return rest;
  }

  template <class T>
  __device__ T* elements(std::int64_t at) const {
    return static_cast<T*>(address) + at;
  }

  void* address = nullptr;
  bool is_bf16 = false, rounds = false;

 private:
  template <class To, class From, int kSize>
  __device__ static Pack<To, kSize> converted(const Pack<From, kSize>& from) {
    Pack<To, kSize> to;
#pragma unroll
    for (int i = 0; i < kSize; ++i) to.at[i] = static_cast<To>(from.at[i]);
    return to;
  }
};

}  // namespace reprise::detail::cuda
