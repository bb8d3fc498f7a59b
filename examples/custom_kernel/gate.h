// An op from outside the library: the squared-ReLU gate of some transformers, in one pass.
#pragma once

#include <reprise/core/extension.h>

#ifdef __CUDACC__
#define GATE_HOST_DEVICE __host__ __device__
#else
#define GATE_HOST_DEVICE
#endif

namespace custom {

namespace kernels = reprise::kernels;

/// relu(a)^2 * b, for float32 tensors of one shape.
reprise::Tensor gate(const reprise::Tensor& a, const reprise::Tensor& b);

/// Like the library's relu, it keeps a NaN.
GATE_HOST_DEVICE inline float positive_part(float a) { return a < 0 ? 0 : a; }

// A kernel is a struct of views, and a `run` for each device. All views here are contiguous.

struct Gate {
  static constexpr const char* kName = "gate";
  kernels::Out y;
  kernels::In a, b;
  REPRISE_FIELDS(y, a, b)

  kernels::Cost cost() const { return {.flops = 2 * y.numel(), .bytes = 3 * y.bytes()}; }
};

struct GateGradient {
  static constexpr const char* kName = "gate_gradient";
  kernels::Out da, db;
  kernels::In dy, a, b;
  REPRISE_FIELDS(da, db, dy, a, b)

  kernels::Cost cost() const { return {.flops = 4 * a.numel(), .bytes = 5 * a.bytes()}; }
};

void run(const Gate& kernel, kernels::CpuStream& stream);
void run(const Gate& kernel, kernels::CudaStream& stream);
void run(const GateGradient& kernel, kernels::CpuStream& stream);
void run(const GateGradient& kernel, kernels::CudaStream& stream);

}  // namespace custom
