// The exception that carries a cudaError_t out of an emulated runtime call.
#pragma once

#include <driver_types.h>

namespace reprise::emulator {

/// Ends a runtime call, which then returns `status`.
struct ApiError {
  cudaError_t status;
};

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw ApiError{otherwise};
}

}  // namespace reprise::emulator
