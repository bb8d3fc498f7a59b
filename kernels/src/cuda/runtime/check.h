// Turns CUDA's status codes into exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace reprise::detail::cuda {

[[noreturn]] void throw_error(cudaError_t status, const char* op, const char* call);

/// `op` is what the user asked for, and `call` what CUDA was asked.
inline void check(cudaError_t status, const char* op, const char* call) {
  if (status != cudaSuccess) throw_error(status, op, call);
}

/// Throws if one grid cannot hold that many blocks.
void check_grid(std::int64_t blocks, const char* op);

}  // namespace reprise::detail::cuda
