#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "cudnn_probe.h"

namespace reprise::test {
namespace {

/// Each pass computes the operand of its own number from the other two.
enum Pass : std::uint8_t { of_input, of_filter, of_output };

constexpr std::array kPasses{of_output, of_input, of_filter};
constexpr std::array kPassNames{"data", "filter", "forward"};
constexpr std::array<int, 3> kAlgorithmCounts{CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT,
                                              CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT,
                                              CUDNN_CONVOLUTION_FWD_ALGO_COUNT};
/// By cudnnMathType_t.
constexpr std::array kMathNames{"default", "tensor", "conversion", "fma"};
constexpr int kMostResults = 32;
/// Deterministic, and for every pass the one that the double has.
constexpr int kPlainAlgorithm = 1;

/// A 3 x 3 layer that keeps the size of its square images and the number of their channels.
struct Shape {
  int batch, channels, side;
  cudnnTensorFormat_t format = CUDNN_TENSOR_NHWC;
};

Shape small_shape() { return is_emulated() ? Shape{1, 4, 6} : Shape{8, 64, 16}; }

/// Normal operands, and for each what its pass must give, summed in double precision.
struct Reference {
  explicit Reference(const Shape& shape, float deviation = 1) {
    const int channels = shape.channels;
    const int side = shape.side;
    const auto offset = [&](int outer, int channel, int place, int places) {
      return shape.format == CUDNN_TENSOR_NCHW ? (outer * channels + channel) * places + place
                                               : (outer * places + place) * channels + channel;
    };
    std::array<std::vector<double>, 3> sums;
    for (const Pass pass : kPasses) {
      const int count = channels * (pass == of_filter ? channels * 9 : shape.batch * side * side);
      operands[pass] = normal_floats(count, pass, deviation);
      sums[pass].resize(count);
    }
    // Tests are built unoptimised, so the inner loop keeps to plain pointers.
    const float *x = operands[0].data(), *w = operands[1].data(), *y = operands[2].data();
    double *dx = sums[0].data(), *dw = sums[1].data(), *forward = sums[2].data();
    const int x_step = offset(0, 1, 0, side * side);
    const int w_step = offset(0, 1, 0, 9);
    for (int pixel = 0; pixel < shape.batch * side * side; ++pixel) {
      const int sample = pixel / (side * side);
      for (int tap = 0; tap < 9; ++tap) {
        const int row = pixel / side % side + tap / 3 - 1;
        const int column = pixel % side + tap % 3 - 1;
        if (row < 0 || row >= side || column < 0 || column >= side) continue;
        for (int out = 0; out < channels; ++out) {
          const int k = offset(sample, out, pixel % (side * side), side * side);
          int i = offset(sample, 0, row * side + column, side * side);
          int j = offset(out, 0, tap, 9);
          for (int in = 0; in < channels; ++in, i += x_step, j += w_step) {
            dx[i] += static_cast<double>(w[j]) * y[k];
            dw[j] += static_cast<double>(x[i]) * y[k];
            forward[k] += static_cast<double>(x[i]) * w[j];
          }
        }
      }
    }
    for (const Pass pass : kPasses) results[pass].assign(sums[pass].begin(), sums[pass].end());
  }

  std::array<Floats, 3> operands, results;
};

template <class Ranked, class Query, class... Arguments>
std::string ranking_from(Query query, Arguments... arguments) {
  std::array<Ranked, kMostResults> ranking{};
  int count = 0;
  const int status = query(arguments..., kMostResults, &count, ranking.data());
  if (status != 0) return fmt::format("status {}", status);
  std::string text;
  for (int i = 0; i < count; ++i) {
    const Ranked& entry = ranking.at(i);
    text +=
        fmt::format("algo {} status {} {} {} {} B", static_cast<int>(entry.algo),
                    static_cast<int>(entry.status), kMathNames.at(entry.mathType),
                    entry.determinism == CUDNN_DETERMINISTIC ? "repeats" : "varies", entry.memory);
    text += entry.time > 0 ? fmt::format(" {:.3f} ms; ", entry.time) : "; ";
  }
  return text;
}

class Layer {
 public:
  Layer(cudnnHandle_t handle, const Shape& shape, cudnnMathType_t math)
      : handle_(handle),
        name_(fmt::format("{}_{}", kMathNames.at(math),
                          shape.format == CUDNN_TENSOR_NCHW ? "nchw" : "nhwc")) {
    require_success(REPRISE_VENDOR(cudnnSetTensor4dDescriptor)(
        images_.get(), shape.format, CUDNN_DATA_FLOAT, shape.batch, shape.channels, shape.side,
        shape.side));
    require_success(REPRISE_VENDOR(cudnnSetFilter4dDescriptor)(
        filter_.get(), CUDNN_DATA_FLOAT, shape.format, shape.channels, shape.channels, 3, 3));
    require_success(REPRISE_VENDOR(cudnnSetConvolution2dDescriptor)(
        convolution_.get(), 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    require_success(REPRISE_VENDOR(cudnnSetConvolutionMathType)(convolution_.get(), math));
  }

  std::string name(Pass pass) const { return name_ + "_" + kPassNames[pass]; }

  std::string ranking(Pass pass) const {
    if (pass == of_input) {
      return ranking_from<cudnnConvolutionBwdDataAlgoPerf_t>(
          REPRISE_VENDOR(cudnnGetConvolutionBackwardDataAlgorithm_v7), handle_, filter_.get(),
          images_.get(), convolution_.get(), images_.get());
    }
    if (pass == of_filter) {
      return ranking_from<cudnnConvolutionBwdFilterAlgoPerf_t>(
          REPRISE_VENDOR(cudnnGetConvolutionBackwardFilterAlgorithm_v7), handle_, images_.get(),
          images_.get(), convolution_.get(), filter_.get());
    }
    return forward_ranking(REPRISE_VENDOR(cudnnGetConvolutionForwardAlgorithm_v7));
  }

  template <class Query>
  std::string forward_ranking(Query query) const {
    return ranking_from<cudnnConvolutionFwdAlgoPerf_t>(query, handle_, images_.get(), filter_.get(),
                                                       convolution_.get(), images_.get());
  }

  struct Outcome {
    int status = 0;
    std::size_t workspace_bytes = 0;
    Floats result = {};
  };

  /// The result starts as the pass's own operand. `perform` decides how the call is made.
  Outcome run(Pass pass, int algorithm, const Reference& reference, float alpha = 1, float beta = 0,
              const std::function<void(const std::function<void()>&)>& perform = {}) const {
    const std::array data{Buffer(reference.operands[0]), Buffer(reference.operands[1]),
                          Buffer(reference.operands[2])};
    Outcome outcome;
    const auto attempt = [&](auto measure, auto compute, auto chosen, auto* a, Pass a_data, auto* b,
                             Pass b_data, auto* result) {
      outcome.status =
          measure(handle_, a, b, convolution_.get(), result, chosen, &outcome.workspace_bytes);
      if (outcome.status != 0) return;
      const Buffer workspace(outcome.workspace_bytes);
      const auto call = [&] {
        outcome.status = compute(handle_, &alpha, a, data[a_data].data(), b, data[b_data].data(),
                                 convolution_.get(), chosen, workspace.data(), workspace.bytes(),
                                 &beta, result, data[pass].data());
      };
      perform ? perform(call) : call();
      outcome.result = data[pass].floats();
    };
    if (pass == of_input) {
      attempt(REPRISE_VENDOR(cudnnGetConvolutionBackwardDataWorkspaceSize),
              REPRISE_VENDOR(cudnnConvolutionBackwardData),
              static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), filter_.get(), of_filter,
              images_.get(), of_output, images_.get());
    } else if (pass == of_filter) {
      attempt(REPRISE_VENDOR(cudnnGetConvolutionBackwardFilterWorkspaceSize),
              REPRISE_VENDOR(cudnnConvolutionBackwardFilter),
              static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), images_.get(), of_input,
              images_.get(), of_output, filter_.get());
    } else {
      attempt(REPRISE_VENDOR(cudnnGetConvolutionForwardWorkspaceSize),
              REPRISE_VENDOR(cudnnConvolutionForward),
              static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), images_.get(), of_input,
              filter_.get(), of_filter, images_.get());
    }
    return outcome;
  }

 private:
  cudnnHandle_t handle_;
  std::string name_;
  std::shared_ptr<cudnnTensorStruct> images_ = REPRISE_CUDNN_DESCRIPTOR(Tensor);
  std::shared_ptr<cudnnFilterStruct> filter_ = REPRISE_CUDNN_DESCRIPTOR(Filter);
  std::shared_ptr<cudnnConvolutionStruct> convolution_ = REPRISE_CUDNN_DESCRIPTOR(Convolution);
};

std::string describe(const Layer::Outcome& outcome, const Floats& expected) {
  if (outcome.status != 0) return fmt::format("status {}", outcome.status);
  return fmt::format("error {:.1e} {} B", relative_error(outcome.result, expected),
                     outcome.workspace_bytes);
}

class CudnnConvProbe : public CudnnProbe {
 protected:
  /// Records the error of every algorithm. Rounding as TF32 does gives about 3e-4, and float32
  /// about 1e-6. Returns the error of the best algorithm in the pass where that is largest.
  double record_errors(const Shape& shape, const Reference& reference, cudnnMathType_t math) const {
    double worst = 0;
    const Layer layer(handle.get(), shape, math);
    for (const Pass pass : kPasses) {
      std::string answer;
      double best = std::numeric_limits<double>::infinity();
      for (int algorithm = 0; algorithm < kAlgorithmCounts[pass]; ++algorithm) {
        if (is_emulated() && algorithm != kPlainAlgorithm) continue;
        const Layer::Outcome outcome = layer.run(pass, algorithm, reference);
        answer +=
            fmt::format("algo {} {}; ", algorithm, describe(outcome, reference.results[pass]));
        if (outcome.status != 0) continue;
        best = std::fmin(best, relative_error(outcome.result, reference.results[pass]));
      }
      record(layer.name(pass), answer);
      worst = std::max(worst, best);
    }
    return worst;
  }
};

// It comes first, since only the first convolution of a process has kernels to load.
TEST_F(CudnnConvProbe, AFirstConvolutionInACapture) {
  const Reference reference(small_shape());
  const Layer layer(handle.get(), small_shape(), CUDNN_FMA_MATH);
  for (const Pass pass : kPasses) {
    const auto captured = [&](const std::function<void()>& call) {
      record(layer.name(pass) + "_capture", cudaGetErrorName(capture_and_replay(call)));
    };
    const Layer::Outcome outcome = layer.run(pass, kPlainAlgorithm, reference, 1, 0, captured);
    record(layer.name(pass), describe(outcome, reference.results[pass]));
    EXPECT_EQ(layer.run(pass, kPlainAlgorithm, reference).status, 0) << "eagerly, afterwards";
  }
}

TEST_F(CudnnConvProbe, Rankings) {
  for (const cudnnTensorFormat_t format : {CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC}) {
    if (is_emulated() && format == CUDNN_TENSOR_NCHW) continue;
    for (const cudnnMathType_t math : {CUDNN_FMA_MATH, CUDNN_DEFAULT_MATH}) {
      const Layer layer(handle.get(), {128, 64, 32, format}, math);
      for (const Pass pass : kPasses) {
        const std::string ranking = layer.ranking(pass);
        record(layer.name(pass), ranking);
        EXPECT_NE(ranking.find("status 0"), std::string::npos) << layer.name(pass);
      }
    }
  }
}

TEST_F(CudnnConvProbe, ErrorOfEveryAlgorithm) {
  const Reference reference(small_shape());
  EXPECT_LT(record_errors(small_shape(), reference, CUDNN_FMA_MATH), 2e-5);
  EXPECT_LT(record_errors(small_shape(), reference, CUDNN_DEFAULT_MATH), 1e-2);
}

TEST_F(CudnnConvProbe, ErrorOfEveryAlgorithmWithChannelsFirst) {
  REPRISE_SKIP_ON_EMULATOR("the double has only NHWC");
  Shape shape = small_shape();
  shape.format = CUDNN_TENSOR_NCHW;
  const Reference reference(shape);
  for (const cudnnMathType_t math : {CUDNN_FMA_MATH, CUDNN_DEFAULT_MATH}) {
    EXPECT_LT(record_errors(shape, reference, math), 1e-2);
  }
}

// Float16 has the mantissa of TF32, so only its range gives it away: the error is not finite.
TEST_F(CudnnConvProbe, OperandsBeyondTheRangeOfFloat16) {
  REPRISE_SKIP_ON_EMULATOR("the double has no conversion");
  const Reference reference(small_shape(), 1e6F);
  EXPECT_LT(record_errors(small_shape(), reference, CUDNN_DEFAULT_MATH), 1e-2);
  EXPECT_LT(record_errors(small_shape(), reference, CUDNN_TENSOR_OP_MATH), 1e-2);
  record_errors(small_shape(), reference, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION);
}

TEST_F(CudnnConvProbe, ScalarsAreFloatsAndBetaAccumulates) {
  REPRISE_SKIP_ON_EMULATOR("the double has only alpha = 1 and beta = 0");
  const Shape shape{2, 8, 8};
  const Reference reference(shape);
  const Layer layer(handle.get(), shape, CUDNN_FMA_MATH);
  for (const Pass pass : kPasses) {
    Floats expected = reference.operands[pass];
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += 2 * reference.results[pass][i];
    const Layer::Outcome outcome = layer.run(pass, kPlainAlgorithm, reference, 2, 1);
    ASSERT_EQ(outcome.status, 0) << layer.name(pass);
    EXPECT_LT(relative_error(outcome.result, expected), 2e-3) << layer.name(pass);
  }
}

TEST_F(CudnnConvProbe, FindEagerlyAndInACapture) {
  REPRISE_SKIP_ON_EMULATOR("the double times nothing");
  const auto find = REPRISE_VENDOR(cudnnFindConvolutionForwardAlgorithm);
  const Layer layer(handle.get(), {128, 64, 32}, CUDNN_DEFAULT_MATH);
  std::string ranking = layer.forward_ranking(find);
  record("eagerly", ranking);
  EXPECT_NE(ranking.find("status 0"), std::string::npos);
  record("capture",
         cudaGetErrorName(capture_and_replay([&] { ranking = layer.forward_ranking(find); })));
  record("in_capture", ranking);
}

}  // namespace
}  // namespace reprise::test
