// Which devices multiply in TF32 or bfloat16. The others compute in float32, whatever is asked.
#pragma once

#include "reprise/kernels/device.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

bool has_tf32(Device device);
bool has_bf16(Device device);

inline bool rounds_to_bf16(Precision precision, Device device = Device::cpu()) {
  return precision == Precision::bf16 && has_bf16(device);
}

/// Whether activations are rounded between the products too, so that they can take 16 bits.
inline bool narrows_activations(Precision precision, Device device) {
  return device.is_cuda() && rounds_to_bf16(precision, device);
}

namespace cpu {

/// Whether the processor has AVX512-BF16, and the kernels are to use it.
bool uses_bf16_instructions();

/// For tests: any processor then counts as having bfloat16, and rounds by plain, slow loops.
void emulate_bf16(bool emulates);

}  // namespace cpu
}  // namespace reprise::detail
