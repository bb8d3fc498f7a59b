#include <cudnn.h>
#include <dlfcn.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::Contains;
using testing::ElementsAre;
using Floats = std::vector<float>;

#define EXPECT_CUDNN_OK(call) EXPECT_EQ(call, CUDNN_STATUS_SUCCESS)

constexpr std::size_t kSteps = 4;
constexpr std::size_t kBatch = 2;
constexpr std::size_t kInputs = 5;
constexpr std::size_t kHidden = 3;
constexpr std::size_t kStateSize = kBatch * kHidden;
constexpr std::size_t kWeightCount = 4 * kHidden * (kInputs + kHidden + 2);
constexpr std::size_t kSpaceFloats = 2048;

Floats random_floats(std::size_t size, unsigned seed) {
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

void fill(const DeviceArray<float>& array, const Floats& values) {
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

TEST_F(Cudnn, InferenceMatchesTheReferenceAndNeedsNoReserve) {
  with.mode = CUDNN_FWD_MODE_INFERENCE;
  with.reserve = nullptr;
  ask_for_sizes();
  EXPECT_EQ(with.reserve_bytes, 0);
  run({forward});
  const Reference::Outputs expected = reference.run();
  EXPECT_THAT(y.to_host(), is_near(expected.y));
  EXPECT_THAT(hy.to_host(), is_near(expected.h));
  EXPECT_THAT(cy.to_host(), is_near(expected.c));
}

TEST_F(Cudnn, GradientsMatchFiniteDifferences) {
  run({forward, backward_data, backward_weights});
  EXPECT_THAT(dx.to_host(), is_near(reference.gradient(reference.x)));
  EXPECT_THAT(dhx.to_host(), is_near(reference.gradient(reference.hx)));
  EXPECT_THAT(dcx.to_host(), is_near(reference.gradient(reference.cx)));
  EXPECT_THAT(d_weights.to_host(), is_near(reference.gradient(reference.weights)));
}

TEST_F(Cudnn, StatesThatAreLeftOutAreZero) {
  use_states(false);
  reference.hx = reference.cx = reference.dhy = reference.dcy = Floats(kStateSize);
  run({forward});
  with.h = with.c = nullptr;
  run({backward_data});
  with.h = state_layout;
  run({backward_weights});
  EXPECT_THAT(y.to_host(), is_near(reference.run().y));
  EXPECT_THAT(dx.to_host(), is_near(reference.gradient(reference.x)));
  EXPECT_THAT(d_weights.to_host(), is_near(reference.gradient(reference.weights)));
}

TEST_F(Cudnn, AGraphReplaysOnNewInputsAndAddsToTheWeightGradients) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  run({forward, backward_data, backward_weights});
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));

  std::vector<double> sums(kWeightCount);
  for (const unsigned seed : {10U, 11U}) {
    fill(x, reference.x = random_floats(reference.x.size(), seed));
    EXPECT_OK(cudaGraphLaunch(executable, stream));
    const std::vector<double> gradient = reference.gradient(reference.weights);
    for (std::size_t i = 0; i < kWeightCount; ++i) sums[i] += gradient[i];
  }
  EXPECT_THAT(d_weights.to_host(), is_near(sums));
  EXPECT_OK(cudaGraphExecDestroy(executable));
  EXPECT_OK(cudaGraphDestroy(graph));
}

TEST_F(Cudnn, AHandleThatWasUsedInACaptureServesNoOtherStreamUntilThatEnds) {
  cudaStream_t other = nullptr;
  EXPECT_OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  run({forward});
  EXPECT_CUDNN_OK(cudnnSetStream(handle, other));
  EXPECT_EQ(forward(), CUDNN_STATUS_EXECUTION_FAILED);

  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  cudaGetLastError();
  run({forward});
  EXPECT_OK(cudaStreamDestroy(other));
}

TEST_F(Cudnn, DefaultMathRoundsToTf32WhereThereAreTensorCores) {
  const auto output_for = [&](float input) {
    fill(x, Floats(reference.x.size(), input));
    run({forward});
    return y.to_host();
  };
  constexpr float kRoundsToOne = 1 + 0x1p-12F;
  EXPECT_NE(output_for(kRoundsToOne), output_for(1));
  set_rnn({.math = CUDNN_DEFAULT_MATH});
  EXPECT_EQ(output_for(kRoundsToOne), output_for(1));
  set_machine({.architecture = 75});
  EXPECT_NE(output_for(kRoundsToOne), output_for(1));
}

TEST_F(Cudnn, DescribesEachWeightAndGivesOffsetsForANullSpace) {
  EXPECT_EQ(with.weight_bytes, weights.bytes());
  void* offset = nullptr;
  EXPECT_CUDNN_OK(cudnnGetRNNWeightParams(handle, rnn, 0, with.weight_bytes, nullptr, 2,
                                          state_layout, &offset, nullptr, nullptr));
  EXPECT_EQ(reinterpret_cast<std::size_t>(offset), reference.matrices[2] * sizeof(float));
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 3> sizes{}, strides{};
  cudnnGetTensorNdDescriptor(state_layout, 3, &type, &rank, sizes.data(), strides.data());
  EXPECT_THAT(sizes, ElementsAre(1, kHidden, kInputs));
  EXPECT_THAT(strides, ElementsAre(kHidden * kInputs, kInputs, 1));
}

TEST_F(Cudnn, ItsAccessesAreChecked) {
  const auto findings = findings_of([&] {
    run({forward});
    EXPECT_OK(cudaMemsetAsync(workspace.data(), 0, 4, other_stream));
  });
  EXPECT_THAT(findings, ElementsAre(is_finding(FindingKind::missing_synchronization, "", "")));
  EXPECT_OK(cudaDeviceSynchronize());
  mark_uninitialized(d_weights.data(), d_weights.bytes());
  EXPECT_THAT(findings_of([&] { run({backward_data, backward_weights}); }),
              ElementsAre(is_finding(FindingKind::uninitialized, "BackwardWeights", "")));
}

TEST_F(Cudnn, FindsPassesOutOfOrder) {
  with.mode = CUDNN_FWD_MODE_INFERENCE;
  run({forward});
  expect_misuse(backward_data, "a forward pass in training mode");
  with.mode = CUDNN_FWD_MODE_TRAINING;
  run({forward});
  expect_misuse(backward_weights, "cudnnRNNBackwardData_v8 must run");
  run({backward_data});
  expect_misuse(backward_data, "a second one needs a copy");
}

TEST_F(Cudnn, ACopyOfTheReserveServesASecondBackwardPass) {
  run({forward});
  const DeviceArray<float> copy(reserve.to_host());
  run({backward_data});
  with.reserve = copy.data();
  run({backward_data});
  EXPECT_THAT(dx.to_host(), is_near(reference.gradient(reference.x)));
}

TEST_F(Cudnn, FindsDataThatChangedAfterTheForwardPass) {
  const auto expect_noticed = [&](float* changed, const std::string& message) {
    run({forward});
    EXPECT_OK(cudaMemsetAsync(changed, 0, sizeof(float), stream));
    EXPECT_THAT(findings_of([&] { run({backward_data, backward_weights}); }),
                Contains(is_finding(FindingKind::vendor_misuse, "cudnnRNNBackward", message)));
  };
  expect_noticed(x.data(), "x does not hold");
  expect_noticed(y.data(), "y does not hold");
  expect_noticed(hx.data(), "hx does not hold");
  expect_noticed(cx.data(), "cx does not hold");
  const std::size_t last = with.reserve_bytes / sizeof(float) - 1;
  expect_noticed(reserve.data() + last, "was overwritten");
}

TEST_F(Cudnn, ACopyOfTheInputServesTheWeightGradients) {
  run({forward, backward_data});
  const DeviceArray<float> copy(reference.x);
  with.x = copy.data();
  run({backward_weights});
  EXPECT_THAT(d_weights.to_host(), is_near(reference.gradient(reference.weights)));
}

TEST_F(Cudnn, FindsDescriptorsThatChangedAfterTheForwardPass) {
  run({forward});
  set_rnn({.math = CUDNN_DEFAULT_MATH});
  expect_misuse(backward_data, "other descriptors");
}

TEST_F(Cudnn, LengthsOnTheDeviceMustMatchIfGiven) {
  const std::vector<int> on_host(kBatch, kSteps);
  const DeviceArray<int> right(on_host), wrong(counting<int>(kBatch));
  with.lengths = on_host.data();
  expect_refusal(forward, "devSeqLengths is not memory of the current device");
  with.lengths = right.data();
  run({forward});
  with.lengths = wrong.data();
  expect_misuse(forward, "devSeqLengths differs");
}

TEST_F(Cudnn, RefusesWhatItDoesNotModel) {
  const auto expect_unsupported = [&](const Settings& settings, const std::string& message) {
    set_rnn(settings);
    expect_refusal(forward, message, CUDNN_STATUS_NOT_SUPPORTED);
  };
  expect_unsupported({.algorithm = CUDNN_RNN_ALGO_PERSIST_STATIC}, "standard algorithm");
  expect_unsupported({.cell = CUDNN_GRU}, "LSTM cells");
  expect_unsupported({.bias = CUDNN_RNN_SINGLE_INP_BIAS}, "DOUBLE_BIAS");
  expect_unsupported({.direction = CUDNN_BIDIRECTIONAL}, "one direction");
  expect_unsupported({.input = CUDNN_SKIP_INPUT, .inputs = kHidden}, "LINEAR_INPUT");
  expect_unsupported({.type = CUDNN_DATA_DOUBLE}, "DATA_FLOAT");
  expect_unsupported({.math = CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION}, "float16");
  expect_unsupported({.projected = kHidden - 1}, "projection");
  expect_unsupported({.layers = 2}, "one layer");
  set_sequences(x_layout, kInputs, {kSteps, kSteps - 1});
  expect_unsupported({}, "equal length");
  set_sequences(x_layout, kInputs, {kSteps, kSteps}, CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED);
  expect_unsupported({}, "packed sequence-major");
  EXPECT_CUDNN_OK(cudnnRNNSetClip_v9(rnn, CUDNN_RNN_CLIP_MINMAX, -1, 1));
  expect_refusal(forward, "clipping", CUDNN_STATUS_NOT_SUPPORTED);
}

TEST_F(Cudnn, RefusesDescriptorsThatDisagree) {
  with.c = nullptr;
  expect_refusal(forward, "the descriptor of c is null");
  expect_refusal(backward_data, "the descriptor of c is null");
  set_state({1, kBatch, kHidden}, {2 * kStateSize, 2 * kHidden, 1});
  expect_refusal(forward, "h must be fully packed");
  set_state({kBatch, kHidden, 1}, {kHidden, 1, 1});
  expect_refusal(backward_weights, "h must be described as [1, 2, 3]");
  set_state({1, kBatch, kHidden}, {kStateSize, kHidden, 1}, CUDNN_DATA_HALF);
  expect_refusal(forward, "h must have the data type");
  set_sequences(y_layout, kHidden, {kSteps});
  expect_refusal(forward, "y is described as [4, 1, 3], but must be [4, 2, 3]");
  set_sequences(x_layout, kInputs + 1);
  expect_refusal(forward, "x has vectors of 6");
  set_sequences(x_layout, kInputs, {kSteps}, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                CUDNN_DATA_HALF);
  expect_refusal(forward, "x must have the data type");
}

TEST_F(Cudnn, RefusesWrongBuffersAndModes) {
  const Arguments good = with;
  const auto expect_refused = [&](const Pass& pass, const std::string& message) {
    expect_refusal(pass, message);
    with = good;
  };
  --with.weight_bytes;
  expect_refused(forward, "the weight space has");
  --with.reserve_bytes;
  expect_refused(forward, "the reserve space has");
  with.mode = CUDNN_FWD_MODE_INFERENCE;
  ask_for_sizes();
  with.mode = CUDNN_FWD_MODE_TRAINING;
  with.reserve_bytes = good.reserve_bytes;
  expect_refused(forward, "the workspace has");
  ++with.workspace;
  expect_refused(backward_data, "the workspace must be aligned");
  ++with.x;
  expect_refused(forward, "x needs 160 bytes");
  with.hx = reference.hx.data();
  expect_refused(forward, "hx is not memory of the current device");
  with.dx = nullptr;
  expect_refused(backward_data, "dx is not memory of the current device");
  with.gradient_mode = CUDNN_WGRAD_MODE_SET;
  expect_refused(backward_weights, "the only mode is CUDNN_WGRAD_MODE_ADD");
}

TEST_F(Cudnn, RefusesWrongQueriesAndDropout) {
  const auto query = [&](int layer, int id, std::size_t bytes) -> Pass {
    return [=, this] {
      return cudnnGetRNNWeightParams(handle, rnn, layer, bytes, weights.data(), id, nullptr,
                                     nullptr, nullptr, nullptr);
    };
  };
  expect_refusal(query(1, 0, weights.bytes()), "no layer 1");
  expect_refusal(query(0, 9, weights.bytes()), "no linear layer 9");
  expect_refusal(query(0, 8, weights.bytes()), "no projection", CUDNN_STATUS_NOT_SUPPORTED);
  expect_refusal(query(0, 0, 0), "the weight space has 0 bytes");
  expect_refusal([&] { return cudnnGetRNNWeightSpaceSize(handle, nullptr, &with.weight_bytes); },
                 "the RNN descriptor is null");
  expect_refusal([&] { return cudnnSetDropoutDescriptor(dropout, handle, 2, nullptr, 0, 0); },
                 "2 is not a probability");
  expect_refusal([&] { return cudnnSetDropoutDescriptor(dropout, handle, 0, x.data(), 4, 0); },
                 "no random states", CUDNN_STATUS_NOT_SUPPORTED);
}

TEST_F(Cudnn, RefusesStaleHandlesAndOtherDevices) {
  set_machine({.device_count = 2});
  EXPECT_OK(cudaSetDevice(1));
  expect_refusal(forward, "the handle belongs to device 0");
  cudnnHandle_t other = nullptr;
  EXPECT_CUDNN_OK(cudnnCreate(&other));
  const Pass set_stream = [&] { return cudnnSetStream(other, stream); };
  expect_refusal(set_stream, "the stream belongs to another device");
  EXPECT_CUDNN_OK(cudnnDestroy(other));
  expect_refusal(set_stream, "the handle was destroyed", CUDNN_STATUS_NOT_INITIALIZED);
  EXPECT_OK(cudaSetDevice(0));
}

TEST_F(Cudnn, CanBeMadeToLookMissing) {
  EXPECT_NE(dlopen("libcudnn.so.9", RTLD_NOW), nullptr);
  setenv("REPRISE_EMULATED_MISSING", "cudnn", /*replace=*/1);
  EXPECT_EQ(dlopen("libcudnn.so.9", RTLD_NOW), nullptr);
  unsetenv("REPRISE_EMULATED_MISSING");
}

}  // namespace
}  // namespace reprise::emulator
