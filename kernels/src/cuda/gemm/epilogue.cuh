// The device functions of a product's epilogue: the bias and the activation.
#pragma once

#include <cstdint>

#include "cuda/gemm/epilogue.h"
#include "reprise/kernels/detail/math.h"

namespace reprise::detail::cuda {

__device__ inline float activate(float x, Activation activation) {
  return activation == Activation::relu ? math::at_least(x, 0) : x;
}

__device__ inline float bias_at(const Epilogue& epilogue, std::int64_t column) {
  return epilogue.bias != nullptr ? epilogue.bias[column] : 0;
}

}  // namespace reprise::detail::cuda
