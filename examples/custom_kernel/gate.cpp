// The op, and its kernels for the CPU.
#include "gate.h"

#include <reprise/core/creation.h>
#include <reprise/core/ops/copy.h>
#include <reprise/kernels/error.h>

namespace custom {
namespace {

using namespace reprise;

/// Enough for a thread's share to outweigh handing it over.
constexpr std::int64_t kGrain = 16'384;

}  // namespace

// An op checks its operands, allocates, launches, and attaches its gradient.
Tensor gate(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != DType::float32 || b.dtype() != DType::float32) {
    throw Error("gate: needs two float32 tensors of one shape, and was given " +
                to_string(a.dtype()) + " " + to_string(a.shape()) + " and " + to_string(b.dtype()) +
                " " + to_string(b.shape()) + ".");
  }
  const Tensor dense_a = contiguous(a.detach());
  const Tensor dense_b = contiguous(b.detach());
  const Tensor y = empty(a.shape(), {.device = a.device()});
  launch("gate", Gate{.y = y, .a = dense_a, .b = dense_b});
  return with_gradient("gate", y, {a, b}, [dense_a, dense_b](const Tensor& dy, InputGradients& dx) {
    const Tensor dense_dy = contiguous(dy);
    dx[0] = empty(dy.shape(), {.device = dy.device()});
    dx[1] = empty(dy.shape(), {.device = dy.device()});
    launch("gate",
           GateGradient{.da = dx[0], .db = dx[1], .dy = dense_dy, .a = dense_a, .b = dense_b});
  });
}

void run(const Gate& kernel, kernels::CpuStream& /*stream*/) {
  kernels::parallel_for(kernel.y.numel(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const float open = positive_part(kernel.a.data()[i]);
      kernel.y.data()[i] = open * open * kernel.b.data()[i];
    }
  });
}

void run(const GateGradient& kernel, kernels::CpuStream& /*stream*/) {
  kernels::parallel_for(kernel.a.numel(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const float open = positive_part(kernel.a.data()[i]);
      const float scaled = open * kernel.dy.data()[i];
      kernel.da.data()[i] = 2 * scaled * kernel.b.data()[i];
      kernel.db.data()[i] = scaled * open;
    }
  });
}

}  // namespace custom
