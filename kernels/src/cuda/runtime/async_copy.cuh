// `cp.async`: copies from global to shared memory that pass through no register and overlap with
// arithmetic. Before sm_80 they are ordinary copies, which satisfy the same waits.
#pragma once

#include "cuda/runtime/pack.cuh"

namespace reprise::detail::cuda {

/// Starts to copy the first `present` of kCount floats, and zeros for the rest. Both addresses are
/// aligned to kCount floats.
template <int kCount>
__device__ void start_copy(float* shared, const float* global, int present) {
  static_assert(kCount == 1 || kCount == kQuad);
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  const std::size_t from = __cvta_generic_to_global(global);
  const int bytes = present * static_cast<int>(sizeof(float));
  if constexpr (kCount == kQuad) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
  }
#else
  *reinterpret_cast<Pack<float, kCount>*>(shared) = load_up_to<kCount>(global, present);
#endif
}

/// The same for four 16-bit elements, all of them or none.
__device__ inline void start_copy(std::uint32_t* shared, const std::uint16_t* global,
                                  bool is_present) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(shared))),
               "l"(__cvta_generic_to_global(global)), "r"(is_present ? 8 : 0)
               : "memory");
#else
  *reinterpret_cast<Quad<std::uint16_t>*>(shared) =
      load_up_to<kQuad>(global, is_present ? kQuad : 0);
#endif
}

/// Closes the group of copies that this thread has started since the last call.
__device__ inline void close_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most kPending of this thread's groups are unfinished.
template <int kPending>
__device__ void await_copy_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace reprise::detail::cuda
