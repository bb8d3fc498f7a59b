// A small LSTM set up for cuDNN, and its results in scalar arithmetic.
#pragma once

#include <cudnn.h>

#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "support.h"

namespace reprise::emulator::lstm {

using Floats = std::vector<float>;

#define EXPECT_CUDNN_OK(call) EXPECT_EQ(call, CUDNN_STATUS_SUCCESS)

inline constexpr std::size_t kSteps = 4;
inline constexpr std::size_t kBatch = 2;
inline constexpr std::size_t kInputs = 5;
inline constexpr std::size_t kHidden = 3;
inline constexpr std::size_t kStateSize = kBatch * kHidden;
inline constexpr std::size_t kWeightCount = 4 * kHidden * (kInputs + kHidden + 2);
inline constexpr std::size_t kSpaceFloats = 2048;

inline Floats random_floats(std::size_t size, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> distribution(-1, 1);
  Floats values(size);
  for (float& value : values) value = distribution(generator);
  return values;
}

template <class T>
auto is_near(const std::vector<T>& expected) {
  return testing::Pointwise(testing::FloatNear(1e-5F), Floats(expected.begin(), expected.end()));
}

inline void fill(const DeviceArray<float>& array, const Floats& values) {
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_OK(cudaMemcpy(array.data(), values.data(), array.bytes(), cudaMemcpyHostToDevice));
  EXPECT_OK(cudaDeviceSynchronize());
}

// The layer in scalar arithmetic, with a loss whose gradients at the outputs are dy, dhy and dcy.
struct Reference {
  struct Outputs {
    std::vector<double> y, h, c;
  };

  double linear(std::size_t id, std::size_t unit, const auto* vector, std::size_t size) const {
    double sum = weights[biases[id] + unit];
    for (std::size_t k = 0; k < size; ++k) {
      sum += static_cast<double>(weights[matrices[id] + unit * size + k]) * vector[k];
    }
    return sum;
  }

  Outputs run() const {
    const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
    Outputs out{{}, {hx.begin(), hx.end()}, {cx.begin(), cx.end()}};
    for (std::size_t step = 0; step < kSteps; ++step) {
      const std::vector<double> earlier = out.h;
      for (std::size_t at = 0; at < kStateSize; ++at) {
        const std::size_t sequence = at / kHidden;
        const auto gate = [&](std::size_t id) {
          return linear(id, at % kHidden, &x[(step * kBatch + sequence) * kInputs], kInputs) +
                 linear(id + 4, at % kHidden, &earlier[sequence * kHidden], kHidden);
        };
        out.c[at] = sigmoid(gate(1)) * out.c[at] + sigmoid(gate(0)) * std::tanh(gate(2));
        out.h[at] = sigmoid(gate(3)) * std::tanh(out.c[at]);
        out.y.push_back(out.h[at]);
      }
    }
    return out;
  }

  double loss() const {
    const auto dot = [](const std::vector<double>& a, const Floats& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    const Outputs out = run();
    return dot(out.y, dy) + dot(out.h, dhy) + dot(out.c, dcy);
  }

  // By central differences. `values` is one of the members.
  std::vector<double> gradient(Floats& values) const {
    constexpr float kStep = 1e-3F;
    std::vector<double> slopes;
    for (float& value : values) {
      const float middle = value;
      const double high = value = middle + kStep;
      const double above = loss();
      const double low = value = middle - kStep;
      slopes.push_back((above - loss()) / (high - low));
      value = middle;
    }
    return slopes;
  }

  Floats x = random_floats(kSteps * kBatch * kInputs, 1);
  Floats hx = random_floats(kStateSize, 2);
  Floats cx = random_floats(kStateSize, 3);
  Floats dy = random_floats(kSteps * kStateSize, 4);
  Floats dhy = random_floats(kStateSize, 5);
  Floats dcy = random_floats(kStateSize, 6);
  Floats weights = random_floats(kWeightCount, 7);
  std::array<std::size_t, 8> matrices{}, biases{};  // Where each starts in `weights`.
};

struct Settings {
  cudnnRNNAlgo_t algorithm = CUDNN_RNN_ALGO_STANDARD;
  cudnnRNNMode_t cell = CUDNN_LSTM;
  cudnnRNNBiasMode_t bias = CUDNN_RNN_DOUBLE_BIAS;
  cudnnDirectionMode_t direction = CUDNN_UNIDIRECTIONAL;
  cudnnRNNInputMode_t input = CUDNN_LINEAR_INPUT;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_FMA_MATH;
  int inputs = kInputs;
  int projected = kHidden;
  int layers = 1;
};

// The arguments that tests change.
struct Arguments {
  cudnnForwardMode_t mode = CUDNN_FWD_MODE_TRAINING;
  cudnnWgradMode_t gradient_mode = CUDNN_WGRAD_MODE_ADD;
  const int* lengths = nullptr;
  cudnnTensorDescriptor_t h = nullptr, c = nullptr;
  float *x = nullptr, *dx = nullptr, *reserve = nullptr, *workspace = nullptr;
  float *hx = nullptr, *cx = nullptr, *hy = nullptr, *cy = nullptr;
  float *dhx = nullptr, *dcx = nullptr, *dhy = nullptr, *dcy = nullptr;
  std::size_t weight_bytes = 0, workspace_bytes = 0, reserve_bytes = 0;
};

class Cudnn : public EmulatorTest {
 protected:
  Cudnn() {
    EXPECT_CUDNN_OK(cudnnCreate(&handle));
    EXPECT_CUDNN_OK(cudnnSetStream(handle, stream));
    cudnnCreateDropoutDescriptor(&dropout);
    cudnnCreateRNNDescriptor(&rnn);
    cudnnCreateRNNDataDescriptor(&x_layout);
    cudnnCreateRNNDataDescriptor(&y_layout);
    cudnnCreateTensorDescriptor(&state_layout);
    EXPECT_CUDNN_OK(cudnnSetDropoutDescriptor(dropout, handle, 0, nullptr, 0, 0));
    set_rnn({});
    set_sequences(x_layout, kInputs);
    set_sequences(y_layout, kHidden);
    set_state({1, kBatch, kHidden}, {kStateSize, kHidden, 1});

    with.h = with.c = state_layout;
    with.x = x.data();
    with.dx = dx.data();
    with.reserve = reserve.data();
    with.workspace = workspace.data();
    EXPECT_CUDNN_OK(cudnnGetRNNWeightSpaceSize(handle, rnn, &with.weight_bytes));
    ask_for_sizes();
    for (std::size_t id = 0; id < 8; ++id) {
      void* matrix = nullptr;
      void* bias = nullptr;
      EXPECT_CUDNN_OK(cudnnGetRNNWeightParams(handle, rnn, 0, with.weight_bytes, weights.data(),
                                              static_cast<int>(id), nullptr, &matrix, nullptr,
                                              &bias));
      reference.matrices[id] =
          static_cast<std::size_t>(static_cast<float*>(matrix) - weights.data());
      reference.biases[id] = static_cast<std::size_t>(static_cast<float*>(bias) - weights.data());
    }
    use_states();
  }

  ~Cudnn() override {
    EXPECT_OK(cudaDeviceSynchronize());
    cudnnDestroyTensorDescriptor(state_layout);
    cudnnDestroyRNNDataDescriptor(y_layout);
    cudnnDestroyRNNDataDescriptor(x_layout);
    cudnnDestroyRNNDescriptor(rnn);
    cudnnDestroyDropoutDescriptor(dropout);
    EXPECT_CUDNN_OK(cudnnDestroy(handle));
  }

  void set_rnn(const Settings& s) const {
    EXPECT_CUDNN_OK(cudnnSetRNNDescriptor_v8(rnn, s.algorithm, s.cell, s.bias, s.direction, s.input,
                                             s.type, s.type, s.math, s.inputs, kHidden, s.projected,
                                             s.layers, dropout, CUDNN_RNN_PADDED_IO_DISABLED));
  }

  static void set_sequences(cudnnRNNDataDescriptor_t descriptor, int width,
                            const std::vector<int>& lengths = {kSteps, kSteps},
                            cudnnRNNDataLayout_t layout = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                            cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    EXPECT_CUDNN_OK(cudnnSetRNNDataDescriptor(descriptor, type, layout, lengths[0],
                                              static_cast<int>(lengths.size()), width,
                                              lengths.data(), nullptr));
  }

  void set_state(std::array<int, 3> sizes, std::array<int, 3> strides,
                 cudnnDataType_t type = CUDNN_DATA_FLOAT) const {
    EXPECT_CUDNN_OK(
        cudnnSetTensorNdDescriptor(state_layout, type, 3, sizes.data(), strides.data()));
  }

  void ask_for_sizes() {
    EXPECT_CUDNN_OK(cudnnGetRNNTempSpaceSizes(handle, rnn, with.mode, x_layout,
                                              &with.workspace_bytes, &with.reserve_bytes));
  }

  void use_states(bool used = true) {
    const auto data = [&](const DeviceArray<float>& array) {
      return used ? array.data() : nullptr;
    };
    with.hx = data(hx);
    with.cx = data(cx);
    with.hy = data(hy);
    with.cy = data(cy);
    with.dhx = data(dhx);
    with.dcx = data(dcx);
    with.dhy = data(dhy);
    with.dcy = data(dcy);
  }

  using Pass = std::function<cudnnStatus_t()>;

  Pass forward = [this] {
    return cudnnRNNForward(handle, rnn, with.mode, with.lengths, x_layout, with.x, y_layout,
                           y.data(), with.h, with.hx, with.hy, with.c, with.cx, with.cy,
                           with.weight_bytes, weights.data(), with.workspace_bytes, with.workspace,
                           with.reserve_bytes, with.reserve);
  };

  Pass backward_data = [this] {
    return cudnnRNNBackwardData_v8(
        handle, rnn, with.lengths, y_layout, y.data(), dy.data(), x_layout, with.dx, with.h,
        with.hx, with.dhy, with.dhx, with.c, with.cx, with.dcy, with.dcx, with.weight_bytes,
        weights.data(), with.workspace_bytes, with.workspace, with.reserve_bytes, with.reserve);
  };

  Pass backward_weights = [this] {
    return cudnnRNNBackwardWeights_v8(handle, rnn, with.gradient_mode, with.lengths, x_layout,
                                      with.x, with.h, with.hx, y_layout, y.data(),
                                      with.weight_bytes, d_weights.data(), with.workspace_bytes,
                                      with.workspace, with.reserve_bytes, with.reserve);
  };

  static void run(std::initializer_list<Pass> passes) {
    for (const Pass& pass : passes) EXPECT_CUDNN_OK(pass());
  }

  static void expect_refusal(const Pass& call, const std::string& message,
                             cudnnStatus_t status = CUDNN_STATUS_BAD_PARAM) {
    EXPECT_THAT(findings_of([&] { EXPECT_EQ(call(), status) << message; }),
                is_one_refusal("cudnn", message));
  }

  // For what shows only once the work runs.
  static void expect_misuse(const Pass& pass, const std::string& message) {
    EXPECT_THAT(findings_of([&] { run({pass}); }), is_one_refusal("cudnnRNN", message));
  }

  cudnnHandle_t handle = nullptr;
  cudnnDropoutDescriptor_t dropout = nullptr;
  cudnnRNNDescriptor_t rnn = nullptr;
  cudnnRNNDataDescriptor_t x_layout = nullptr, y_layout = nullptr;
  cudnnTensorDescriptor_t state_layout = nullptr;
  Arguments with;
  Reference reference;
  DeviceArray<float> x{reference.x}, hx{reference.hx}, cx{reference.cx};
  DeviceArray<float> dy{reference.dy}, dhy{reference.dhy}, dcy{reference.dcy};
  DeviceArray<float> weights{reference.weights}, d_weights{Floats(kWeightCount)};
  DeviceArray<float> y{reference.dy.size()}, hy{kStateSize}, cy{kStateSize};
  DeviceArray<float> dx{reference.x.size()}, dhx{kStateSize}, dcx{kStateSize};
  DeviceArray<float> workspace{kSpaceFloats}, reserve{Floats(kSpaceFloats)};
};

}  // namespace reprise::emulator::lstm
