// The autotuner's candidates for GEMM, SpMM and SDDMM, in order of preference, and every job's
// names.
#include "cuda/conv/candidates.h"
#include "cuda/gemm/operand_types.h"
#include "cuda/recurrent/methods.h"
#include "cuda/tuner/choose.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail {
namespace cuda {
namespace {

// NOLINTBEGIN(modernize-avoid-c-style-cast): it misreads the template arguments.
template <DType kType, int kRank>
constexpr Candidate<Gemm> kCublasLt{
    {.name = "cublaslt", .repeats = true, .is_vendor = true},
    [](const Gemm& kernel, const CudaStream& stream) -> MaybeRoutine<Gemm> {
      if (kType == DType::bfloat16 && !rounds_to_bf16(kernel.precision, kernel.c.device)) return {};
      const auto make = [](const Gemm& product, const CudaStream& lane) {
        return make_cublaslt(product, lane, kRank);
      };
      return with_operands_in(kType, make, kernel, stream);
    }};
// NOLINTEND(modernize-avoid-c-style-cast)

template <auto kMake>
MaybeRoutine<Gemm> on_floats(const Gemm& kernel, const CudaStream& stream) {
  return with_operands_in(DType::float32, kMake, kernel, stream);
}

constexpr Candidate<Gemm> kGemmCandidates[] = {
    kCublasLt<DType::bfloat16, 0>,
    kCublasLt<DType::bfloat16, 1>,
    kCublasLt<DType::float32, 0>,
    kCublasLt<DType::float32, 1>,
    kCublasLt<DType::float32, 2>,
    kCublasLt<DType::float32, 3>,
    {{.name = "gemm_bf16", .repeats = true}, on_floats<make_gemm_bf16>},
    {{.name = "gemm_tf32", .repeats = true}, on_floats<make_gemm_tf32>},
    {{.name = "gemm_fp32", .repeats = true}, on_floats<make_gemm_fp32>},
};

constexpr Candidate<Spmm> kSpmmCandidates[] = {
    {{.name = "cusparse_spmm", .repeats = false, .is_vendor = true}, make_cusparse_spmm},
    {{.name = "csr_spmm", .repeats = true}, make_csr_spmm},
};

constexpr Candidate<Sddmm> kSddmmCandidates[] = {
    {{.name = "cusparse_sddmm", .repeats = true, .is_vendor = true}, make_cusparse_sddmm},
    {{.name = "edge_sddmm", .repeats = true}, make_edge_sddmm},
};

}  // namespace

std::vector<std::string> candidate_names(std::string_view job) {
  if (job == Gemm::kName) return names_of(kGemmCandidates);
  if (job == Spmm::kName) return names_of(kSpmmCandidates);
  if (job == Sddmm::kName) return names_of(kSddmmCandidates);
  if (job == Lstm::kName) return lstm_candidate_names();
  if (job == Conv::kName) return conv_candidate_names();
  if (job == SparseConv::kName) return sparse_conv_candidate_names();
  return {};
}

}  // namespace cuda

Prepared prepare(const Gemm& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kGemmCandidates);
}
Prepared prepare(const Spmm& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSpmmCandidates);
}
Prepared prepare(const Sddmm& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSddmmCandidates);
}

void run(const Gemm& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const Spmm& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const Sddmm& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }

}  // namespace reprise::detail
