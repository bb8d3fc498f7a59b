// The epilogue of dense and sparse products, and the split-K reduction that applies it.
#pragma once

#include <cstdint>

#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// What a product does to each element before it stores it.
struct Epilogue {
  const float* bias = nullptr;  ///< Optional; one for each column.
  Activation activation = Activation::none;
};

/// The elements of an optional operand, or null.
template <class T = float>
const T* data_or_null(const In& operand) {
  return operand.defined() ? operand.data<T>() : nullptr;
}

/// y = epilogue(the sum of `count` consecutive parts of y's size), added in order.
///
/// With no parts it fills y with the bias.
void finish(const Out& y, const float* parts, std::int64_t count, Epilogue epilogue,
            const CudaStream& stream);

/// y = activation(y + bias), along its last axis. Either may be bfloat16. Launches only if need be.
void finish_in_place(const Out& y, const In& bias, Activation activation, const CudaStream& stream);

}  // namespace reprise::detail::cuda
