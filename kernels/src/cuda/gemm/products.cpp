// The autotuner's candidates for GEMM, SpMM and SDDMM, in order of preference, and every job's
// names.
#include "cuda/conv/candidates.h"
#include "cuda/recurrent/methods.h"
#include "cuda/tuner/retyping.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// Keeps the orientation, and aligns each line, without which tensor cores are slow.
void convert_factor(In& factor, DType dtype, Conversions& copies) {
  if (factor.dtype == dtype) return;
  const int fast = is_row_major(factor) ? 2 : 1;
  const int slow = 3 - fast;
  Strides strides = factor.strides;
  strides[fast] = 1;
  strides[slow] = round_up(factor.shape[fast], kVectorBytes / sizeof(BFloat16));
  if (strides[0] != 0) strides[0] = strides[slow] * factor.shape[slow];
  copies.replace(factor, dtype, strides);
}

/// The routine of `make`, on factors of this type. Only bfloat16 ones can have such a result, and
/// the bias has the result's type.
template <class Make>
MaybeRoutine<Gemm> with_factors_in(DType dtype, const Gemm& kernel, const Make& make) {
  const auto retype = [dtype](Gemm& product, Conversions& copies) {
    convert_factor(product.a, dtype, copies);
    convert_factor(product.b, dtype, copies);
    if (dtype == DType::float32) copies.give_type(product.c, dtype);
    copies.give_type(product.bias, product.c.dtype);
  };
  return retyped(kernel, retype, make);
}

/// As `with_factors_in`, for a kernel that does not sum rows itself.
template <class Make>
MaybeRoutine<Gemm> with_sums_apart(DType dtype, const Gemm& kernel, CudaStream stream,
                                   const Make& make) {
  Gemm product = kernel;
  product.row_sums = {};
  MaybeRoutine<Gemm> routine = with_factors_in(dtype, product, make);
  if (!routine || !kernel.row_sums.defined()) return routine;
  routine->scratch_bytes =
      std::max(routine->scratch_bytes, prepare(kernel.sum_of_rows(), stream).scratch_bytes);
  routine->sums_rows_apart = true;
  routine->run = [multiply = routine->run](const Gemm& given, CudaStream& lane) {
    multiply(given, lane);
    if (given.row_sums.defined()) run(given.sum_of_rows(), lane);
  };
  return routine;
}

enum class RowSums : std::uint8_t { in_epilogue, apart };

template <DType kType, int kRank, RowSums kSums>
MaybeRoutine<Gemm> by_cublaslt(const Gemm& kernel, const CudaStream& stream) {
  // Neither narrowing small factors nor widening what has just been rounded can win.
  const bool is_small = kernel.a.dtype == DType::float32 && kernel.b.dtype == DType::float32 &&
                        kernel.numel() < kLeastElementsToNarrow;
  const bool suits = kType == DType::bfloat16
                         ? rounds_to_bf16(kernel.precision, kernel.c.device) && !is_small
                         : kernel.rounded == RoundedOperands::none;
  if (!suits) return std::nullopt;
  const auto make = [&](const Gemm& product) { return make_cublaslt(product, stream, kRank); };
  if (kSums == RowSums::apart) return with_sums_apart(kType, kernel, stream, make);
  return kernel.row_sums.defined() ? with_factors_in(kType, kernel, make) : std::nullopt;
}

// NOLINTBEGIN(modernize-avoid-c-style-cast): it misreads the template arguments.
template <DType kType, int kRank, RowSums kSums = RowSums::apart>
constexpr Candidate<Gemm> kCublasLt{{.name = "cublaslt", .repeats = true, .is_vendor = true},
                                    by_cublaslt<kType, kRank, kSums>};
// NOLINTEND(modernize-avoid-c-style-cast)

template <auto kMake>
MaybeRoutine<Gemm> on_floats(const Gemm& kernel, const CudaStream& stream) {
  return with_sums_apart(DType::float32, kernel, stream,
                         [&](const Gemm& product) { return kMake(product, stream); });
}

constexpr Candidate<Gemm> kGemmCandidates[] = {
    kCublasLt<DType::bfloat16, 0, RowSums::in_epilogue>,
    kCublasLt<DType::bfloat16, 0>,
    kCublasLt<DType::bfloat16, 1>,
    kCublasLt<DType::float32, 0, RowSums::in_epilogue>,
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

bool sums_rows_apart(const Prepared& gemm) {
  return static_cast<const Routine<Gemm>*>(gemm.state.get())->sums_rows_apart;
}

}  // namespace cuda

Prepared prepare(const Gemm& kernel, CudaStream& stream) {
  // A bfloat16 result may be rounded both before and after its bias is added.
  const bool is_rounded =
      kernel.rounded == RoundedOperands::all || kernel.c.dtype == DType::bfloat16;
  return cuda::choose_rounded(kernel, stream, cuda::kGemmCandidates,
                              {.leeway = is_rounded ? 0x1p-6f : 0});
}
Prepared prepare(const Spmm& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSpmmCandidates);
}
Prepared prepare(const Sddmm& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSddmmCandidates);
}

void run(const Gemm& kernel, CudaStream& stream) { cuda::run_rounded(kernel, stream); }
void run(const Spmm& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const Sddmm& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }

}  // namespace reprise::detail
