#include <fmt/format.h>

#include <array>
#include <cstdint>

#include "cudnn_probe.h"

namespace reprise::test {
namespace {

/// The defaults are the library's settings.
struct Settings {
  int steps = 5, batch = 4, inputs = 8, hidden = 16;
  cudnnMathType_t math = CUDNN_FMA_MATH;
  cudnnRNNDataLayout_t layout = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
  std::uint32_t flags = CUDNN_RNN_PADDED_IO_DISABLED;
  int last_length = steps;
};

/// What one training pass does differently.
struct Variation {
  int device_length = 0;  ///< For all of devSeqLengths, which is null if this is 0.
  bool moves_x_and_y = false;
  cudnnWgradMode_t gradient_mode = CUDNN_WGRAD_MODE_ADD;
};

struct Outcome {
  std::string failure;  ///< Empty if every call succeeded.
  Floats y = {}, weight_gradients = {};

  std::string compared_with(const Outcome& plain) const {
    if (!failure.empty()) return failure;
    return fmt::format("succeeds; y differs by {:.1e} and the weights' gradients by {:.1e}",
                       relative_error(y, plain.y),
                       relative_error(weight_gradients, plain.weight_gradients));
  }
};

class Network {
 public:
  Network(cudnnHandle_t handle, const Settings& settings) : handle_(handle), settings_(settings) {
    const int hidden = settings.hidden;
    require_success(
        REPRISE_VENDOR(cudnnSetDropoutDescriptor)(dropout_.get(), handle, 0, nullptr, 0, 0));
    require_success(REPRISE_VENDOR(cudnnSetRNNDescriptor_v8)(
        rnn_.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
        CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, settings.math,
        settings.inputs, hidden, hidden, 1, dropout_.get(), settings.flags));
    const std::array sizes{1, settings.batch, hidden};
    const std::array strides{settings.batch * hidden, hidden, 1};
    require_success(REPRISE_VENDOR(cudnnSetTensorNdDescriptor)(state_.get(), CUDNN_DATA_FLOAT, 3,
                                                               sizes.data(), strides.data()));
    require_success(REPRISE_VENDOR(cudnnGetRNNWeightSpaceSize)(handle, rnn_.get(), &weight_bytes));
  }

  int measure(cudnnForwardMode_t mode) {
    return REPRISE_VENDOR(cudnnGetRNNTempSpaceSizes)(handle_, rnn_.get(), mode, x_.get(),
                                                     &work_bytes, &reserve_bytes);
  }

  Outcome train(const Variation& variation = {}) {
    int status = measure(CUDNN_FWD_MODE_TRAINING);
    if (status != 0) return {fmt::format("the size query has status {}", status)};
    const std::size_t vectors = static_cast<std::size_t>(settings_.steps) * settings_.batch;
    const Buffer x(normal_floats(vectors * settings_.inputs, 1)), dx(x.bytes());
    const Buffer y{Floats(vectors * settings_.hidden)};
    const Buffer dy(normal_floats(vectors * settings_.hidden, 2));
    const Buffer weights(normal_floats(weight_bytes / sizeof(float), 3, 0.2F));
    const Buffer gradients{Floats(weight_bytes / sizeof(float))};
    const Buffer work(work_bytes), reserve(reserve_bytes);
    const Buffer device_lengths(std::vector(settings_.batch, variation.device_length));
    const int* lengths = variation.device_length != 0 ? device_lengths.data<int>() : nullptr;

    status = REPRISE_VENDOR(cudnnRNNForward)(
        handle_, rnn_.get(), CUDNN_FWD_MODE_TRAINING, lengths, x_.get(), x.data(), y_.get(),
        y.data(), state_.get(), nullptr, nullptr, state_.get(), nullptr, nullptr, weight_bytes,
        weights.data(), work_bytes, work.data(), reserve_bytes, reserve.data());
    if (status != 0) return {fmt::format("Forward has status {}", status)};
    require_success(cudaDeviceSynchronize());
    const Buffer later_x = variation.moves_x_and_y ? moved(x) : x;
    const Buffer later_y = variation.moves_x_and_y ? moved(y) : y;
    status = REPRISE_VENDOR(cudnnRNNBackwardData_v8)(
        handle_, rnn_.get(), lengths, y_.get(), later_y.data(), dy.data(), x_.get(), dx.data(),
        state_.get(), nullptr, nullptr, nullptr, state_.get(), nullptr, nullptr, nullptr,
        weight_bytes, weights.data(), work_bytes, work.data(), reserve_bytes, reserve.data());
    if (status != 0) return {fmt::format("BackwardData has status {}", status)};
    status = REPRISE_VENDOR(cudnnRNNBackwardWeights_v8)(
        handle_, rnn_.get(), variation.gradient_mode, lengths, x_.get(), later_x.data(),
        state_.get(), nullptr, y_.get(), later_y.data(), weight_bytes, gradients.data(), work_bytes,
        work.data(), reserve_bytes, reserve.data());
    if (status != 0) return {fmt::format("BackwardWeights has status {}", status)};
    return {{}, later_y.floats(), gradients.floats()};
  }

  std::size_t weight_bytes = 0, work_bytes = 0, reserve_bytes = 0;

 private:
  /// A copy. The original is left full of NaNs.
  static Buffer moved(const Buffer& original) {
    Buffer copy(original.floats());
    require_success(cudaMemset(original.data(), 0xff, original.bytes()));
    require_success(cudaDeviceSynchronize());
    return copy;
  }

  std::shared_ptr<cudnnRNNDataStruct> sequences(int width) const {
    auto made = REPRISE_CUDNN_DESCRIPTOR(RNNData);
    std::vector lengths(settings_.batch, settings_.steps);
    lengths.back() = settings_.last_length;
    require_success(REPRISE_VENDOR(cudnnSetRNNDataDescriptor)(
        made.get(), CUDNN_DATA_FLOAT, settings_.layout, settings_.steps, settings_.batch, width,
        lengths.data(), nullptr));
    return made;
  }

  cudnnHandle_t handle_;
  Settings settings_;
  std::shared_ptr<cudnnDropoutStruct> dropout_ = REPRISE_CUDNN_DESCRIPTOR(Dropout);
  std::shared_ptr<cudnnRNNStruct> rnn_ = REPRISE_CUDNN_DESCRIPTOR(RNN);
  std::shared_ptr<cudnnTensorStruct> state_ = REPRISE_CUDNN_DESCRIPTOR(Tensor);
  std::shared_ptr<cudnnRNNDataStruct> x_ = sequences(settings_.inputs);
  std::shared_ptr<cudnnRNNDataStruct> y_ = sequences(settings_.hidden);
};

class CudnnLstmProbe : public CudnnProbe {
 protected:
  void SetUp() override {
    CudnnProbe::SetUp();
    if (IsSkipped()) return;
    plain = train({});
    ASSERT_EQ(plain.failure, "") << "with the library's settings, and null for devSeqLengths";
  }

  Outcome train(const Settings& settings, const Variation& variation = {}) const {
    return Network(handle.get(), settings).train(variation);
  }

  Outcome plain;
};

TEST_F(CudnnLstmProbe, Sizes) {
  for (const cudnnMathType_t math : {CUDNN_FMA_MATH, CUDNN_DEFAULT_MATH}) {
    for (const Settings& settings : {Settings{.math = math}, Settings{365, 256, 32, 64, math},
                                     Settings{365, 256, 32, 256, math}}) {
      Network network(handle.get(), settings);
      EXPECT_EQ(network.measure(CUDNN_FWD_MODE_INFERENCE), 0);
      const std::size_t inference_bytes = network.work_bytes;
      EXPECT_EQ(network.measure(CUDNN_FWD_MODE_TRAINING), 0);
      record(fmt::format("{}_steps{}_batch{}_in{}_hidden{}",
                         math == CUDNN_FMA_MATH ? "fma" : "default", settings.steps, settings.batch,
                         settings.inputs, settings.hidden),
             fmt::format("weights {} B, workspace {} B ({} B for inference), reserve {} B",
                         network.weight_bytes, network.work_bytes, inference_bytes,
                         network.reserve_bytes));
    }
  }
}

TEST_F(CudnnLstmProbe, BackwardTakesXAndYAtOtherAddresses) {
  const Outcome moved = train({}, {.moves_x_and_y = true});
  record("moved", moved.compared_with(plain));
  ASSERT_EQ(moved.failure, "");
  EXPECT_LT(relative_error(moved.weight_gradients, plain.weight_gradients), 1e-5);
}

TEST_F(CudnnLstmProbe, SettingTheWeightGradients) {
  REPRISE_SKIP_ON_EMULATOR("the double refuses it");
  record("WGRAD_MODE_SET", train({}, {.gradient_mode = CUDNN_WGRAD_MODE_SET}).compared_with(plain));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

TEST_F(CudnnLstmProbe, PaddedLayoutsWithoutTheirFlag) {
  REPRISE_SKIP_ON_EMULATOR("the double has only the packed layout");
  for (const int last_length : {5, 2}) {
    Settings settings{.layout = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                      .flags = CUDNN_RNN_PADDED_IO_ENABLED,
                      .last_length = last_length};
    const Outcome enabled = train(settings);
    ASSERT_EQ(enabled.failure, "");
    settings.flags = CUDNN_RNN_PADDED_IO_DISABLED;
    record(last_length == settings.steps ? "equal_lengths" : "unequal_lengths",
           train(settings).compared_with(enabled));
  }
}

// The lengths are wrong but in range, so that reading them shows in the results and faults nothing.
TEST_F(CudnnLstmProbe, WrongDeviceLengths) {
  REPRISE_SKIP_ON_EMULATOR("the double takes them for misuse");
  record("packed", train({}, {.device_length = 1}).compared_with(plain));
  const Settings padded{.layout = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                        .flags = CUDNN_RNN_PADDED_IO_ENABLED,
                        .last_length = 2};
  const Outcome with_null = train(padded);
  ASSERT_EQ(with_null.failure, "");
  record("padded", train(padded, {.device_length = 1}).compared_with(with_null));
}

}  // namespace
}  // namespace reprise::test
