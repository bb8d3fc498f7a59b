// The `__host__ __device__` marker for code that the CPU and CUDA back ends share.
#pragma once

/// Marks a function that both back ends compile. It is always inlined: on the CPU that is how it
/// comes to be vectorised for each instruction set.
#ifdef __CUDACC__
#define REPRISE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define REPRISE_HOST_DEVICE [[gnu::always_inline]] inline
#endif
