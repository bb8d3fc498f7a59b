// What a candidate for a job gives the autotuner, and the candidates that there are.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "reprise/kernels/detail/gemm.h"
#include "reprise/kernels/detail/sparse.h"

namespace reprise::detail::cuda {

/// A way to run `Kernel` on operands of one shape, layout and alignment. It holds no address.
template <class Kernel>
struct Routine {
  std::size_t scratch_bytes = 0;
  std::function<void(const Kernel&, CudaStream&)> run;
  const char* vendor = nullptr;  ///< Set by the tuner: the candidate's name, if it is a vendor's.
  bool sums_rows_apart = false;  ///< See the function of this name.
};

/// Empty if the candidate withdraws: its library is missing, or the device or shape does not suit.
template <class Kernel>
using MaybeRoutine = std::optional<Routine<Kernel>>;

/// `rank` counts the algorithms that the library's heuristic lists, from 0. a and b are of one
/// type, and so are c and the bias. Our own kernels take float32 alone, and sum no rows.
MaybeRoutine<Gemm> make_cublaslt(const Gemm& kernel, const CudaStream& stream, int rank);
MaybeRoutine<Gemm> make_gemm_bf16(const Gemm& kernel, const CudaStream& stream);
MaybeRoutine<Gemm> make_gemm_tf32(const Gemm& kernel, const CudaStream& stream);
MaybeRoutine<Gemm> make_gemm_fp32(const Gemm& kernel, const CudaStream& stream);

MaybeRoutine<Spmm> make_cusparse_spmm(const Spmm& kernel, const CudaStream& stream);
MaybeRoutine<Spmm> make_csr_spmm(const Spmm& kernel, const CudaStream& stream);

MaybeRoutine<Sddmm> make_cusparse_sddmm(const Sddmm& kernel, const CudaStream& stream);
MaybeRoutine<Sddmm> make_edge_sddmm(const Sddmm& kernel, const CudaStream& stream);

/// The first architecture with TF32 tensor cores.
inline constexpr int kTf32Architecture = 80;

}  // namespace reprise::detail::cuda
