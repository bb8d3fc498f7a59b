// Converts the operands of a GEMM around a candidate. See operand_types.h.
#include "cuda/gemm/operand_types.h"

#include "cuda/runtime/conversions.h"
#include "cuda/tuner/composite.h"

namespace reprise::detail::cuda {
namespace {

/// Keeps the orientation, and aligns each line, without which tensor cores are slow.
In converted(const In& operand, DType dtype, Conversions& room) {
  if (operand.dtype == dtype) return operand;
  const int fast = is_row_major(operand) ? 2 : 1;
  const int slow = 3 - fast;
  const bool repeats = operand.strides[0] == 0;
  View view = operand;
  view.strides[fast] = 1;
  view.strides[slow] = round_up(view.shape[fast], kVectorBytes / sizeof(BFloat16));
  const std::int64_t matrix = view.strides[slow] * view.shape[slow];
  view.strides[0] = repeats ? 0 : matrix;
  return {room.take(view, dtype, matrix * (repeats ? 1 : view.shape[0]))};
}

Gemm converted(Gemm kernel, DType dtype, Conversions& room) {
  kernel.a = converted(kernel.a, dtype, room);
  kernel.b = converted(kernel.b, dtype, room);
  return kernel;
}

void fill(View to, View from, const CudaStream& stream) {
  if (to.dtype == from.dtype) return;
  if (from.strides[0] == 0) to.shape[0] = from.shape[0] = std::min<std::int64_t>(from.shape[0], 1);
  convert(to, from, stream);
}

}  // namespace

MaybeRoutine<Gemm> with_operands_in(DType dtype, const MakeGemm& make, const Gemm& kernel,
                                    const CudaStream& stream) {
  if (kernel.a.dtype == dtype && kernel.b.dtype == dtype) return make(kernel, stream);
  Conversions survey(&nowhere);
  const MaybeRoutine<Gemm> inner = make(converted(kernel, dtype, survey), stream);
  if (!inner) return std::nullopt;
  const auto multiply = [dtype, run_inner = inner->run](const Gemm& given, CudaStream lane) {
    Conversions room(lane.scratch);
    const Gemm product = converted(given, dtype, room);
    fill(product.a, given.a, lane);
    fill(product.b, given.b, lane);
    lane.scratch = room.rest();
    run_inner(product, lane);
  };
  return Routine<Gemm>{survey.bytes() + inner->scratch_bytes, multiply};
}

}  // namespace reprise::detail::cuda
