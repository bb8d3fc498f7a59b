// Vectorised loads and stores: neighbouring elements that move in one instruction.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cuda/runtime/alignment.h"

namespace reprise::detail::cuda {

/// The floats in a 16-byte access.
inline constexpr int kQuad = 4;

template <class T, int kSize>
struct alignas(std::min<std::size_t>(sizeof(T) * kSize, kVectorBytes)) Pack {
  T at[kSize];
};

template <class T = float>
using Quad = Pack<T, kQuad>;

/// `from` is aligned as the pack is.
template <int kSize, class T>
__device__ Pack<T, kSize> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, kSize>*>(from);
}

/// `to` is in global memory, and aligned as the pack is.
template <int kSize, class T>
__device__ void store_pack(T* to, const Pack<T, kSize>& pack) {
  *reinterpret_cast<Pack<T, kSize>*>(to) = pack;
}

/// The store is spelled out, because nvcc sometimes splits the store of a struct, even of a float4,
/// into four.
__device__ inline void store_pack(float* to, const Quad<>& quad) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)),
               "f"(quad.at[0]), "f"(quad.at[1]), "f"(quad.at[2]), "f"(quad.at[3])
               : "memory");
}

/// `to` is in shared memory, and aligned as the pack is.
template <int kSize>
__device__ void store_shared(float* to, const Pack<float, kSize>& pack) {
  *reinterpret_cast<Pack<float, kSize>*>(to) = pack;
}

/// The store is spelled out, so that nvcc does not split it into four.
__device__ inline void store_shared(float* to, const Quad<>& quad) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(quad.at[0]),
               "f"(quad.at[1]), "f"(quad.at[2]), "f"(quad.at[3])
               : "memory");
}

/// Loads from any address at which `left` elements remain. Those beyond are zero.
template <int kSize, class T>
__device__ Pack<T, kSize> load_up_to(const T* from, std::int64_t left) {
  if (left >= kSize && is_aligned(from, alignof(Pack<T, kSize>))) return load_pack<kSize>(from);
  Pack<T, kSize> pack;
#pragma unroll
  for (int i = 0; i < kSize; ++i) pack.at[i] = i < left ? from[i] : T{};
  return pack;
}

/// Stores to any address at which `left` elements remain.
template <int kSize, class T>
__device__ void store_up_to(T* to, std::int64_t left, const Pack<T, kSize>& pack) {
  if (left >= kSize && is_aligned(to, alignof(Pack<T, kSize>))) {
    store_pack(to, pack);
    return;
  }
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (i < left) to[i] = pack.at[i];
  }
}

}  // namespace reprise::detail::cuda
