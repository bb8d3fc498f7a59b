// Routines and choices for operands of another element type than the launch has.
#pragma once

#include "cuda/runtime/conversions.h"
#include "cuda/tuner/choose.h"
#include "cuda/tuner/composite.h"

namespace reprise::detail::cuda {

/// The routine of `make(kernel)`, for the operands that `retype(kernel, conversions)` leaves.
template <class Kernel, class Retype, class Make>
MaybeRoutine<Kernel> retyped(Kernel shaped_like, const Retype& retype, const Make& make) {
  Conversions survey(&nowhere);
  retype(shaped_like, survey);
  MaybeRoutine<Kernel> routine = make(shaped_like);
  if (!routine || survey.bytes() == 0) return routine;
  routine->scratch_bytes += survey.bytes();
  routine->run = [retype, inner = routine->run](Kernel kernel, const CudaStream& stream) {
    Conversions copies(stream.scratch);
    retype(kernel, copies);
    copies.around(stream, [&](CudaStream& lane) { inner(kernel, lane); });
  };
  return routine;
}

/// Makes each operand that is rounded by a copy an aligned bfloat16. So the tuner is asked the same
/// whether or not a plan has narrowed it, and its answer gives the same bits.
template <class Kernel>
Kernel with_rounded_copies(Kernel kernel, Conversions& copies) {
  for (const Narrowable& rounded : kernel.narrowable()) {
    for_each_leaf(kernel, [&]<class Field>(FieldName, Field& field) {
      if constexpr (std::is_base_of_v<View, Field>) {
        if (&field != rounded.view || !field.defined()) return;
        if (field.dtype == DType::bfloat16 && offset_from_alignment(field.address) == 0) return;
        copies.replace(field, DType::bfloat16, field.strides);
      }
    });
  }
  return kernel;
}

/// `choose`, for a kernel whose narrowable operands are all rounded by a copy.
template <class Kernel>
Prepared choose_rounded(const Kernel& kernel, const CudaStream& stream,
                        std::type_identity_t<std::span<const Candidate<Kernel>>> candidates,
                        const Rules& rules) {
  Conversions survey(&nowhere);
  Prepared prepared = choose(with_rounded_copies(kernel, survey), stream, candidates, rules);
  prepared.scratch_bytes += survey.bytes();
  return prepared;
}

template <class Kernel>
void run_rounded(const Kernel& kernel, const CudaStream& stream) {
  Conversions copies(stream.scratch);
  const Kernel rounded = with_rounded_copies(kernel, copies);
  copies.around(stream, [&](CudaStream& lane) { run_chosen(rounded, lane); });
}

}  // namespace reprise::detail::cuda
