// The LSTM by cuDNN's standard algorithm.
//
// cuDNN has one input and one direction, and keeps the weights in a layout of its own. So a pass
// first copies the weights there, joins the constants to every step of x, and reverses the
// sequences if it must. It takes lengths only from the host, so with lengths it withdraws.
#include <limits>
#include <memory>
#include <vector>

#include "cuda/elementwise/strided_copy.h"
#include "cuda/recurrent/methods.h"
#include "cuda/runtime/views.h"
#include "cuda/vendor/cudnn_library.h"
#include "cuda/vendor/vendor_library.h"
#include "reprise/kernels/detail/reduce.h"

namespace reprise::detail::cuda {
namespace {

using cudnn::check;
using cudnn::create;
using cudnn::create_tensor;
using cudnn::Handle;

constexpr int kGates = 4;
/// Beyond this many steps cuDNN answers "not supported".
constexpr std::int64_t kMostSteps = 65535;

struct Api {
  VendorLibrary library{"cudnn", CUDNN_MAJOR};
  REPRISE_VENDOR_FUNCTION(cudnnCreateDropoutDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnCreateRNNDataDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnCreateRNNDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnDestroyDropoutDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnDestroyRNNDataDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnDestroyRNNDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnGetRNNTempSpaceSizes);
  REPRISE_VENDOR_FUNCTION(cudnnGetRNNWeightParams);
  REPRISE_VENDOR_FUNCTION(cudnnGetRNNWeightSpaceSize);
  REPRISE_VENDOR_FUNCTION(cudnnRNNBackwardData_v8);
  REPRISE_VENDOR_FUNCTION(cudnnRNNBackwardWeights_v8);
  REPRISE_VENDOR_FUNCTION(cudnnRNNForward);
  REPRISE_VENDOR_FUNCTION(cudnnSetDropoutDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnSetRNNDataDescriptor);
  REPRISE_VENDOR_FUNCTION(cudnnSetRNNDescriptor_v8);
};

const Api& api() {
  static const Api instance;
  return instance;
}

/// Null if cuDNN is missing, or lacks one of these functions.
Handle* handle_for(const CudaStream& stream) {
  return api().library.is_complete() ? Handle::of(stream.device) : nullptr;
}

/// Sequences of equal length, for which the packed layout is [steps, batch, width].
std::shared_ptr<cudnnRNNDataStruct> describe_sequences(const LstmLayer& layer, std::int64_t width,
                                                       const char* op) {
  auto data = create(api().cudnnCreateRNNDataDescriptor, api().cudnnDestroyRNNDataDescriptor, op);
  const std::vector<int> lengths(layer.batch(), static_cast<int>(layer.steps()));
  check(api().cudnnSetRNNDataDescriptor(
            data.get(), CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, lengths[0],
            static_cast<int>(layer.batch()), static_cast<int>(width), lengths.data(), nullptr),
        op, "cudnnSetRNNDataDescriptor");
  return data;
}

/// A layer as cuDNN knows it.
struct Network {
  Network(Handle& device_handle, const LstmLayer& layer, bool trains, const CudaStream& stream)
      : handle(&device_handle),
        mode(trains ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE),
        no_dropout(create(api().cudnnCreateDropoutDescriptor, api().cudnnDestroyDropoutDescriptor,
                          stream.op)),
        rnn(create(api().cudnnCreateRNNDescriptor, api().cudnnDestroyRNNDescriptor, stream.op)),
        x(describe_sequences(layer, layer.weight_ih.shape[1], stream.op)),
        y(describe_sequences(layer, layer.hidden(), stream.op)),
        state(cudnn::describe_tensor({1, layer.batch(), layer.hidden()},
                                     {layer.batch() * layer.hidden(), layer.hidden(), 1},
                                     stream.op)) {
    handle->call(stream, "cudnnSetDropoutDescriptor", [&](cudnnHandle_t raw) {
      return api().cudnnSetDropoutDescriptor(no_dropout.get(), raw, 0, nullptr, 0, 0);
    });
    const auto hidden = static_cast<std::int32_t>(layer.hidden());
    // Unlike cuBLAS, cuDNN takes "default" to allow TF32.
    const cudnnMathType_t math =
        layer.precision != Precision::fp32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
    check(api().cudnnSetRNNDescriptor_v8(
              rnn.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
              CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, math,
              static_cast<std::int32_t>(layer.weight_ih.shape[1]), hidden, hidden, 1,
              no_dropout.get(), CUDNN_RNN_PADDED_IO_DISABLED),
          stream.op, "cudnnSetRNNDescriptor_v8");
    handle->call(stream, "cudnnGetRNNWeightSpaceSize", api().cudnnGetRNNWeightSpaceSize, rnn.get(),
                 &weight_bytes);
    handle->call(stream, "cudnnGetRNNTempSpaceSizes", api().cudnnGetRNNTempSpaceSizes, rnn.get(),
                 mode, x.get(), &work_bytes, &reserve_bytes);
  }

  Handle* handle;
  cudnnForwardMode_t mode;
  std::shared_ptr<cudnnDropoutStruct> no_dropout;
  std::shared_ptr<cudnnRNNStruct> rnn;
  std::shared_ptr<cudnnRNNDataStruct> x, y;
  std::shared_ptr<cudnnTensorStruct> state;
  std::size_t weight_bytes = 0, work_bytes = 0, reserve_bytes = 0;
};

std::int64_t floats_in(std::size_t bytes) {
  return ceil_div(static_cast<std::int64_t>(bytes), sizeof(float));
}

/// One pass over one layer.
class CudnnPass {
 public:
  CudnnPass(const Network& network, const LstmLayer& layer, Composite& composite)
      : network_(network), layer_(layer), composite_(composite) {}

  void run(const Lstm& kernel) {
    const View y = layer_.reverse ? composite_.temporary(kernel.y.shape) : View(kernel.y);
    composite_.enqueue([&](const CudaStream& stream) {
      copy_in(stream);
      network_.handle->call(
          stream, "cudnnRNNForward", api().cudnnRNNForward, network_.rnn.get(), network_.mode,
          nullptr, network_.x.get(), x_.address, network_.y.get(), y.address, network_.state.get(),
          floats_of(h0_), kernel.h.address, network_.state.get(), floats_of(c0_), kernel.c.address,
          network_.weight_bytes, weights_.address, network_.work_bytes, work_.address,
          kernel.reserve.defined() ? network_.reserve_bytes : 0, floats_of(kernel.reserve));
      if (layer_.reverse) copy_strided({{{kernel.y, y, true}}}, stream);
    });
  }

  void run(const LstmGradient& kernel) {
    const View y = staged(kernel.y, layer_.reverse);
    // cuDNN insists on dy, and on room for dx.
    const View dy = kernel.dy.defined() ? staged(kernel.dy, layer_.reverse) : copy_of({}, y.shape);
    const View dh = staged(kernel.dh);
    const View dc = staged(kernel.dc);
    const bool is_plain = kernel.dx.defined() && layer_.constants() == 0 && !layer_.reverse;
    const View dx = is_plain ? View(kernel.dx) : composite_.temporary(x_.shape);
    composite_.enqueue([&](const CudaStream& stream) {
      copy_in(stream);
      network_.handle->call(stream, "cudnnRNNBackwardData_v8", api().cudnnRNNBackwardData_v8,
                            network_.rnn.get(), nullptr, network_.y.get(), y.address, dy.address,
                            network_.x.get(), dx.address, network_.state.get(), floats_of(h0_),
                            floats_of(dh), floats_of(kernel.dh0), network_.state.get(),
                            floats_of(c0_), floats_of(dc), floats_of(kernel.dc0),
                            network_.weight_bytes, weights_.address, network_.work_bytes,
                            work_.address, network_.reserve_bytes, kernel.reserve.address);
    });

    if (!is_plain) copies_.push_back({kernel.dx, input_part(dx), layer_.reverse});
    if (kernel.dconstant.defined()) {
      const View sums = composite_.temporary({layer_.batch(), x_.shape[2]});
      composite_.launch(Sum{{sums}, {reshaped(dx, {1, layer_.steps(), sums.numel()})}});
      copies_.push_back({kernel.dconstant, constant_part(sums)});
    }
    composite_.enqueue([&](const CudaStream& stream) {
      if (kernel.dweight_hh.defined()) find_weight_gradients(kernel, y, stream);
      copy_strided(copies_, stream);
    });
  }

 private:
  View input_part(const View& joined) const {
    return narrowed(joined, joined.shape.size() - 1, 0, layer_.inputs());
  }
  View constant_part(const View& joined) const {
    return narrowed(joined, joined.shape.size() - 1, layer_.inputs(), layer_.constants());
  }

  /// Where `copy_in` will put a copy of `from`, or zeros if that is left out.
  View copy_of(const View& from, const Shape& shape, bool reverses = false) {
    return copies_.emplace_back(StridedCopy{composite_.temporary(shape), from, reverses}).to;
  }

  /// An optional operand in the order and with the alignment that cuDNN needs.
  View staged(const View& operand, bool reverses = false) {
    const bool suits = !operand.defined() || (!reverses && is_aligned(operand.address));
    return suits ? operand : copy_of(operand, operand.shape, reverses);
  }

  View joined_inputs() {
    if (layer_.constants() == 0) return staged(layer_.x, layer_.reverse);
    const View joined =
        composite_.temporary({layer_.steps(), layer_.batch(), layer_.weight_ih.shape[1]});
    copies_.push_back({input_part(joined), layer_.x, layer_.reverse});
    copies_.push_back({constant_part(joined), repeated(layer_.constant, layer_.steps())});
    return joined;
  }

  /// Adds the copies from weights in PyTorch's layout to cuDNN's. Its second bias is left out.
  void add_weight_copies(std::vector<StridedCopy>& copies, const View& weight_ih,
                         const View& weight_hh, const View& bias, const CudaStream& stream) const {
    const auto add = [&](void* address, const View& whole, int gate) {
      if (!whole.defined()) return;
      const View part = narrowed(whole, 0, gate * layer_.hidden(), layer_.hidden());
      View theirs = reshaped(part, part.shape);
      theirs.address = address;
      copies.push_back({theirs, part});
    };
    const auto matrix_shape = create_tensor(stream.op);
    const auto bias_shape = create_tensor(stream.op);
    for (int id = 0; id < 2 * kGates; ++id) {
      void* matrix_address = nullptr;
      void* bias_address = nullptr;
      network_.handle->call(stream, "cudnnGetRNNWeightParams", api().cudnnGetRNNWeightParams,
                            network_.rnn.get(), 0, network_.weight_bytes, weights_.address, id,
                            matrix_shape.get(), &matrix_address, bias_shape.get(), &bias_address);
      add(matrix_address, id < kGates ? weight_ih : weight_hh, id % kGates);
      if (id < kGates) add(bias_address, bias, id);
    }
  }

  void copy_in(const CudaStream& stream) {
    clear(weights_, stream);
    add_weight_copies(copies_, layer_.weight_ih, layer_.weight_hh, layer_.bias, stream);
    copy_strided(copies_, stream);
    copies_.clear();
  }

  /// The gradients take the place of the weights, which this call does not read.
  void find_weight_gradients(const LstmGradient& kernel, const View& y, const CudaStream& stream) {
    clear(weights_, stream);
    network_.handle->call(stream, "cudnnRNNBackwardWeights_v8", api().cudnnRNNBackwardWeights_v8,
                          network_.rnn.get(), CUDNN_WGRAD_MODE_ADD, nullptr, network_.x.get(),
                          x_.address, network_.state.get(), floats_of(h0_), network_.y.get(),
                          y.address, network_.weight_bytes, weights_.address, network_.work_bytes,
                          work_.address, network_.reserve_bytes, kernel.reserve.address);
    std::vector<StridedCopy> inward;
    add_weight_copies(inward, kernel.dweight_ih, kernel.dweight_hh, kernel.dbias, stream);
    for (const StridedCopy& copy : inward) copies_.push_back({copy.from, copy.to});
  }

  const Network& network_;
  const LstmLayer& layer_;
  Composite& composite_;
  std::vector<StridedCopy> copies_;
  View weights_ = composite_.temporary({floats_in(network_.weight_bytes)});
  View work_ = composite_.temporary({floats_in(network_.work_bytes)});
  View x_ = joined_inputs();
  View h0_ = staged(layer_.h0), c0_ = staged(layer_.c0);
};

std::optional<std::int64_t> reserve(const LstmLayer& layer, const CudaStream& stream) {
  const std::int64_t width = layer.weight_ih.shape[1];
  const std::int64_t widest = std::max(width, kGates * layer.hidden());
  // cuDNN counts elements in 32 bits.
  const std::int64_t largest = std::max(layer.steps() * layer.batch(), 2 * widest) * widest;
  if (layer.is_gru || layer.lengths.defined() || width == 0 || layer.steps() > kMostSteps ||
      largest > std::numeric_limits<std::int32_t>::max()) {
    return std::nullopt;
  }
  Handle* handle = handle_for(stream);
  if (handle == nullptr) return std::nullopt;
  return floats_in(Network(*handle, layer, true, stream).reserve_bytes);
}

template <class Kernel>
MaybeRoutine<Kernel> make_routine(const Kernel& shaped_like, const CudaStream& stream) {
  Handle* handle = handle_for(stream);
  if (handle == nullptr) return std::nullopt;
  const Network network(*handle, shaped_like.layer, shaped_like.reserve.defined(), stream);
  return compose(shaped_like, stream, [network](const Kernel& kernel, Composite& composite) {
    CudnnPass(network, kernel.layer, composite).run(kernel);
  });
}

}  // namespace

const LstmMethod kCudnnLstm{reserve, make_routine, make_routine};

}  // namespace reprise::detail::cuda
