// Convolution by cuDNN's classic calls, with the algorithms that its heuristic ranks first among
// those that repeat and are as precise as was asked.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

#include "cuda/conv/candidates.h"
#include "cuda/runtime/alignment.h"
#include "cuda/tuner/tuner_log.h"
#include "cuda/vendor/cudnn_library.h"
#include "cuda/vendor/vendor_library.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail::cuda {
namespace {

using cudnn::Handle;

constexpr std::size_t kMostWorkspaceBytes = std::size_t{512} << 20;
/// Each algorithm may be listed once for each type of math.
constexpr int kMostResults = 32;
/// The limit on a stride, padding or dilation. The descriptors hold them as ints.
constexpr std::int64_t kLargestStep = 65535;
constexpr float kOne = 1;
constexpr float kZero = 0;

struct Api {
  VendorLibrary library{"cudnn", CUDNN_MAJOR};
  REPRISE_VENDOR_FUNCTION(cudnnConvolutionBackwardData);
  REPRISE_VENDOR_FUNCTION(cudnnConvolutionBackwardFilter);
  REPRISE_VENDOR_FUNCTION(cudnnConvolutionForward);
  REPRISE_VENDOR_FUNCTION(cudnnCreateConvolutionDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnCreateFilterDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnDestroyConvolutionDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnDestroyFilterDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnGetConvolutionBackwardDataAlgorithm_v7);
  REPRISE_VENDOR_FUNCTION(cudnnGetConvolutionBackwardDataWorkspaceSize);
  REPRISE_VENDOR_FUNCTION(cudnnGetConvolutionBackwardFilterAlgorithm_v7);
  REPRISE_VENDOR_FUNCTION(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  REPRISE_VENDOR_FUNCTION(cudnnGetConvolutionForwardAlgorithm_v7);
  REPRISE_VENDOR_FUNCTION(cudnnGetConvolutionForwardWorkspaceSize);
  REPRISE_VENDOR_FUNCTION(cudnnSetConvolution2dDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnSetConvolutionGroupCount);
  REPRISE_VENDOR_FUNCTION(cudnnSetConvolutionMathType);
  REPRISE_VENDOR_FUNCTION(cudnnSetFilter4dDescriptor);
};

const Api& api() {
  static const Api instance;
  return instance;
}

int narrow(std::int64_t size) { return static_cast<int>(size); }

/// A layer as cuDNN knows it.
struct Layer {
  template <class Kernel>
  Layer(Handle& device_handle, const Kernel& kernel, const Shape& input, const Shape& output,
        DType dtype, const char* op)
      : handle(&device_handle),
        description(fmt::format(
            "{} to {} by {}x{} in {}", input, output, kernel.window.down.size,
            kernel.window.across.size,
            to_string(dtype == DType::bfloat16 ? Precision::bf16
                                               : std::min(kernel.precision, Precision::tf32)))),
        window(kernel.window),
        groups(kernel.groups),
        allows_tf32(kernel.precision != Precision::fp32),
        type(dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT),
        x(cudnn::describe_tensor(input, channels_last_strides(input), op, type)),
        y(cudnn::describe_tensor(output, channels_last_strides(output), op, type)),
        filter(cudnn::create(api().cudnnCreateFilterDescriptor, api().cudnnDestroyFilterDescriptor,
                             op)) {
    const Shape shape = filter_shape(input, output, window, groups);
    cudnn::check(
        api().cudnnSetFilter4dDescriptor(filter.get(), type, CUDNN_TENSOR_NHWC, narrow(shape[0]),
                                         narrow(shape[1]), narrow(shape[2]), narrow(shape[3])),
        op, "cudnnSetFilter4dDescriptor");
  }

  std::shared_ptr<cudnnConvolutionStruct> describe(cudnnMathType_t math, const char* op) const {
    auto convolution = cudnn::create(api().cudnnCreateConvolutionDescriptor,
                                     api().cudnnDestroyConvolutionDescriptor, op);
    const auto& [down, across] = window;
    cudnn::check(api().cudnnSetConvolution2dDescriptor(
                     convolution.get(), narrow(down.padding), narrow(across.padding),
                     narrow(down.stride), narrow(across.stride), narrow(down.dilation),
                     narrow(across.dilation), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
                 op, "cudnnSetConvolution2dDescriptor");
    cudnn::check(api().cudnnSetConvolutionGroupCount(convolution.get(), narrow(groups)), op,
                 "cudnnSetConvolutionGroupCount");
    // Unlike cuBLAS, cuDNN takes "default" to allow TF32.
    cudnn::check(
        api().cudnnSetConvolutionMathType(convolution.get(), allows_tf32 ? math : CUDNN_FMA_MATH),
        op, "cudnnSetConvolutionMathType");
    return convolution;
  }

  Handle* handle;
  std::string description;
  Window window;
  std::int64_t groups;
  bool allows_tf32;
  cudnnDataType_t type;
  std::shared_ptr<cudnnTensorStruct> x, y;
  std::shared_ptr<cudnnFilterStruct> filter;
};

/// One of the three calls, with its algorithm chosen.
struct Call {
  std::size_t workspace_bytes = 0;
  /// Takes the operands in the order of cuDNN's call.
  std::function<void(const View& a, const View& b, const View& result, const CudaStream&)> run;
};

// FFTs and Winograd's transforms carry a NaN or a huge value to outputs that do not see it. All but
// the fused Winograd also lose about as many bits as TF32.
bool mixes_neighbours(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
}
bool mixes_neighbours(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT ||
         algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING ||
         algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD ||
         algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
}
bool mixes_neighbours(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;
}

template <class Ranked>
bool may_use(const Ranked& entry, bool allows_tf32) {
  return entry.status == CUDNN_STATUS_SUCCESS && entry.determinism == CUDNN_DETERMINISTIC &&
         entry.mathType != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION &&
         (allows_tf32 || (entry.mathType != CUDNN_TENSOR_OP_MATH && !mixes_neighbours(entry.algo)));
}

template <class Ranked>
void log_ranking(const char* call, const Layer& layer, std::span<const Ranked> ranking) {
  if (!is_logging()) return;
  std::vector<std::string> entries;
  for (const Ranked& entry : ranking) {
    entries.push_back(fmt::format("algorithm {} status {} math {} determinism {} workspace {}",
                                  int{entry.algo}, int{entry.status}, int{entry.mathType},
                                  int{entry.determinism}, entry.memory));
  }
  log_answer(call, layer.description, fmt::format("{}", fmt::join(entries, "; ")));
}

/// cuDNN's three calls have the same form: two operands, the convolution and a result.
template <class Ranked, class A, class B, class Result, class List, class Measure, class Compute>
std::optional<Call> plan(const Layer& layer, const A& a, const B& b, const Result& result,
                         List list, Measure measure, Compute compute, const char* name, int rank,
                         const CudaStream& stream) {
  std::array<Ranked, kMostResults> entries{};
  int count = 0;
  const cudnnStatus_t listed = layer.handle->attempt(
      stream, list, a.get(), b.get(), layer.describe(CUDNN_DEFAULT_MATH, stream.op).get(),
      result.get(), kMostResults, &count, entries.data());
  if (!cudnn::is_supported(listed, stream.op, "ranking the algorithms")) return std::nullopt;
  const auto ranking = std::span<const Ranked>(entries).first(count);
  if (rank == 0) log_ranking(name, layer, ranking);
  for (const Ranked& entry : ranking) {
    if (!may_use(entry, layer.allows_tf32)) continue;
    const auto convolution = layer.describe(entry.mathType, stream.op);
    std::size_t bytes = 0;
    const cudnnStatus_t status = layer.handle->attempt(
        stream, measure, a.get(), b.get(), convolution.get(), result.get(), entry.algo, &bytes);
    if (status != CUDNN_STATUS_SUCCESS || bytes > kMostWorkspaceBytes || rank-- > 0) continue;
    return Call{bytes,
                [=, handle = layer.handle, algorithm = entry.algo](
                    const View& first, const View& second, const View& to, const CudaStream& lane) {
                  handle->call(lane, name, compute, &kOne, a.get(), first.address, b.get(),
                               second.address, convolution.get(), algorithm, lane.scratch, bytes,
                               &kZero, result.get(), to.address);
                }};
  }
  return std::nullopt;
}

/// Null if cuDNN cannot serve.
Handle* handle_for(const Window& window, std::initializer_list<View> operands,
                   const CudaStream& stream) {
  const auto suits = [](const View& view) { return !view.defined() || is_aligned(view.address); };
  const auto& [down, across] = window;
  const std::int64_t largest = std::max(
      {down.padding, down.stride, down.dilation, across.padding, across.stride, across.dilation});
  if (largest > kLargestStep || !std::ranges::all_of(operands, suits) ||
      !api().library.is_complete()) {
    return nullptr;
  }
  return Handle::of(stream.device);
}

}  // namespace

MaybeRoutine<Conv> make_cudnn_conv(const Conv& kernel, const CudaStream& stream, int rank) {
  Handle* handle = handle_for(kernel.window, {kernel.y, kernel.x, kernel.weight}, stream);
  if (handle == nullptr) return std::nullopt;
  const Layer layer(*handle, kernel, kernel.x.shape, kernel.y.shape, kernel.y.dtype, stream.op);
  const std::optional<Call> forward = plan<cudnnConvolutionFwdAlgoPerf_t>(
      layer, layer.x, layer.filter, layer.y, api().cudnnGetConvolutionForwardAlgorithm_v7,
      api().cudnnGetConvolutionForwardWorkspaceSize, api().cudnnConvolutionForward,
      "cudnnConvolutionForward", rank, stream);
  if (!forward) return std::nullopt;
  return Routine<Conv>{forward->workspace_bytes,
                       [call = *forward](const Conv& conv, CudaStream& lane) {
                         call.run(conv.x, conv.weight, conv.y, lane);
                         finish_channels(conv.y, conv.bias, conv.activation, lane);
                       }};
}

MaybeRoutine<ConvGradient> make_cudnn_conv(const ConvGradient& kernel, const CudaStream& stream,
                                           int rank) {
  Handle* handle = handle_for(
      kernel.window, {kernel.dx, kernel.dweight, kernel.dy, kernel.x, kernel.weight}, stream);
  if (handle == nullptr) return std::nullopt;
  const Layer layer(*handle, kernel, input_shape(kernel), kernel.dy.shape, kernel.dy.dtype,
                    stream.op);
  std::optional<Call> of_input = Call{};
  std::optional<Call> of_filter = Call{};
  if (kernel.dx.defined()) {
    of_input = plan<cudnnConvolutionBwdDataAlgoPerf_t>(
        layer, layer.filter, layer.y, layer.x, api().cudnnGetConvolutionBackwardDataAlgorithm_v7,
        api().cudnnGetConvolutionBackwardDataWorkspaceSize, api().cudnnConvolutionBackwardData,
        "cudnnConvolutionBackwardData", rank, stream);
  }
  if (kernel.dweight.defined()) {
    of_filter = plan<cudnnConvolutionBwdFilterAlgoPerf_t>(
        layer, layer.x, layer.y, layer.filter, api().cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        api().cudnnGetConvolutionBackwardFilterWorkspaceSize, api().cudnnConvolutionBackwardFilter,
        "cudnnConvolutionBackwardFilter", rank, stream);
  }
  if (!of_input || !of_filter) return std::nullopt;
  const auto differentiate = [input = *of_input, filter = *of_filter](const ConvGradient& pass,
                                                                      CudaStream& lane) {
    if (pass.dx.defined()) input.run(pass.weight, pass.dy, pass.dx, lane);
    if (pass.dweight.defined()) filter.run(pass.x, pass.dy, pass.dweight, lane);
  };
  return Routine<ConvGradient>{std::max(of_input->workspace_bytes, of_filter->workspace_bytes),
                               differentiate};
}

}  // namespace reprise::detail::cuda
