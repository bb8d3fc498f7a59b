// Autotuning convolution: the candidates, in order of preference. Each pass makes its own choice.
#include "cuda/conv/candidates.h"
#include "cuda/tuner/retyping.h"

namespace reprise::detail {
namespace cuda {
namespace {

void give_type(Conv& kernel, DType dtype, Conversions& copies) {
  copies.give_type(kernel.y, dtype);
  for (In* operand : {&kernel.x, &kernel.weight}) copies.give_type(*operand, dtype);
}

void give_type(ConvGradient& kernel, DType dtype, Conversions& copies) {
  for (Out* result : {&kernel.dx, &kernel.dweight}) copies.give_type(*result, dtype);
  for (In* operand : {&kernel.dy, &kernel.x, &kernel.weight}) copies.give_type(*operand, dtype);
}

/// The routine of `make`, on images and filters of this type.
template <class Kernel, class Make>
MaybeRoutine<Kernel> with_operands_in(DType dtype, const Kernel& kernel, const Make& make) {
  return retyped(
      kernel, [dtype](Kernel& pass, Conversions& copies) { give_type(pass, dtype, copies); }, make);
}

template <class Kernel, DType kType, int kRank>
MaybeRoutine<Kernel> by_cudnn(const Kernel& kernel, const CudaStream& stream) {
  if (kType == DType::bfloat16 && kernel.narrowable().empty()) return std::nullopt;
  return with_operands_in(kType, kernel,
                          [&](const Kernel& pass) { return make_cudnn_conv(pass, stream, kRank); });
}

template <class Kernel>
MaybeRoutine<Kernel> by_tiles(const Kernel& kernel, const CudaStream& stream) {
  return with_operands_in(DType::float32, kernel,
                          [&](const Kernel& pass) { return make_conv_tiled(pass, stream); });
}

// NOLINTBEGIN(modernize-avoid-c-style-cast): it misreads the template arguments.
template <class Kernel, DType kType, int kRank>
constexpr Candidate<Kernel> kCudnn{{.name = "cudnn_conv", .repeats = true, .is_vendor = true},
                                   by_cudnn<Kernel, kType, kRank>};
// NOLINTEND(modernize-avoid-c-style-cast)

template <class Kernel>
constexpr Candidate<Kernel> kDense[] = {
    {{.name = "conv_gemm", .repeats = true}, make_conv_gemm},
    kCudnn<Kernel, DType::bfloat16, 0>,
    kCudnn<Kernel, DType::bfloat16, 1>,
    kCudnn<Kernel, DType::float32, 0>,
    kCudnn<Kernel, DType::float32, 1>,
    kCudnn<Kernel, DType::float32, 2>,
    {{.name = "conv_tiled", .repeats = true}, by_tiles<Kernel>},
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
  return cuda::choose_rounded(kernel, stream, cuda::kDense<Conv>, cuda::rules(kernel.precision));
}
Prepared prepare(const ConvGradient& kernel, CudaStream& stream) {
  return cuda::choose_rounded(kernel, stream, cuda::kDense<ConvGradient>,
                              cuda::rules(kernel.precision));
}
Prepared prepare(const SparseConv& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSparse<SparseConv>, cuda::rules(kernel.precision));
}
Prepared prepare(const SparseConvGradient& kernel, CudaStream& stream) {
  return cuda::choose(kernel, stream, cuda::kSparse<SparseConvGradient>,
                      cuda::rules(kernel.precision));
}

void run(const Conv& kernel, CudaStream& stream) { cuda::run_rounded(kernel, stream); }
void run(const ConvGradient& kernel, CudaStream& stream) { cuda::run_rounded(kernel, stream); }
void run(const SparseConv& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const SparseConvGradient& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }

}  // namespace reprise::detail
