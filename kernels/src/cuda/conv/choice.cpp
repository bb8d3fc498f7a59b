// Autotuning convolution: the candidates, in order of preference. Each pass makes its own choice.
#include "cuda/conv/candidates.h"
#include "cuda/tuner/choose.h"

namespace reprise::detail {
namespace cuda {
namespace {

// NOLINTBEGIN(modernize-avoid-c-style-cast): it misreads the template arguments.
template <class Kernel, DType kType, int kRank>
constexpr Candidate<Kernel> kCudnn{{.name = "cudnn_conv", .repeats = true, .is_vendor = true},
                                   [](const Kernel& kernel, const CudaStream& stream) {
                                     return make_cudnn_conv(kernel, stream, kType, kRank);
                                   }};
// NOLINTEND(modernize-avoid-c-style-cast)

template <class Kernel>
constexpr Candidate<Kernel> kDense[] = {
    {{.name = "conv_gemm", .repeats = true}, make_conv_gemm},
    kCudnn<Kernel, DType::bfloat16, 0>,
    kCudnn<Kernel, DType::bfloat16, 1>,
    kCudnn<Kernel, DType::float32, 0>,
    kCudnn<Kernel, DType::float32, 1>,
    kCudnn<Kernel, DType::float32, 2>,
    {{.name = "conv_tiled", .repeats = true}, make_conv_tiled},
};

// The first two, like conv_gemm, are made of other jobs, which themselves repeat in deterministic
// mode.
template <class Kernel>
constexpr Candidate<Kernel> kSparse[] = {
    {{.name = "conv_spmm", .repeats = true}, make_conv_spmm},
    {{.name = kMaskedConv, .repeats = true}, make_conv_masked},
    {{.name = "conv_direct", .repeats = true}, make_conv_direct},
};

/// cuDNN's Winograd and FFT algorithms round, even on small integers, and so do bfloat16 results.
Rules rules(Precision precision) {
  return {.leeway = precision != Precision::fp32 ? 5e-2f : 1e-5f};
}

}  // namespace

std::vector<std::string> conv_candidate_names() { return names_of(kDense<Conv>); }
std::vector<std::string> sparse_conv_candidate_names() { return names_of(kSparse<SparseConv>); }

}  // namespace cuda

Prepared prepare(const Conv& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kDense<Conv>, cuda::rules(kernel.precision));
}
Prepared prepare(const ConvGradient& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kDense<ConvGradient>, cuda::rules(kernel.precision));
}
Prepared prepare(const SparseConv& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSparse<SparseConv>, cuda::rules(kernel.precision));
}
Prepared prepare(const SparseConvGradient& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSparse<SparseConvGradient>,
                      cuda::rules(kernel.precision));
}

void run(const Conv& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const ConvGradient& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const SparseConv& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const SparseConvGradient& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }

}  // namespace reprise::detail
