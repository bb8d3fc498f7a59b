#include <dlfcn.h>

#include <cstdlib>

#include "cudnn_fixture.h"

namespace reprise::emulator::lstm {
namespace {

using testing::Contains;
using testing::ElementsAre;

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

TEST_F(Cudnn, InjectedFaultsFailSizeQueriesAndEveryPass) {
  const InjectFaults faults("cudnn:query,cudnn:error");
  std::size_t bytes = 0;
  EXPECT_EQ(cudnnGetRNNWeightSpaceSize(handle, rnn, &bytes), CUDNN_STATUS_INTERNAL_ERROR);
  EXPECT_EQ(cudnnGetRNNTempSpaceSizes(handle, rnn, with.mode, x_layout, &bytes, &bytes),
            CUDNN_STATUS_INTERNAL_ERROR);
  for (const Pass& pass : {forward, backward_data, backward_weights}) {
    EXPECT_EQ(pass(), CUDNN_STATUS_EXECUTION_FAILED);
  }
}

TEST_F(Cudnn, TheHandleSurvivesAnInjectedCaptureFault) {
  const InjectFaults faults("cudnn:capture");
  EXPECT_EQ(status_of_capturing(stream, forward), cudaErrorStreamCaptureInvalidated);
  run({forward});
  EXPECT_THAT(y.to_host(), is_near(reference.run().y));
}

TEST_F(Cudnn, InjectedWrongResultsAreNotTakenForMisuse) {
  const InjectFaults faults("cudnn:wrong");
  run({forward, backward_data, backward_weights});
  EXPECT_THAT(y.to_host(), testing::Each(testing::Gt(0.99F)));
  EXPECT_THAT(dx.to_host(), testing::Each(testing::Gt(0.99F)));
  EXPECT_GT(d_weights.to_host()[reference.matrices[0]], 0.99F);
}

}  // namespace
}  // namespace reprise::emulator::lstm
