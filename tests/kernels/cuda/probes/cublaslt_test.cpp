#include <cublasLt.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "probe.h"

namespace reprise::test {
namespace {

constexpr std::uint64_t kWorkspaceBytes = 32 << 20;
constexpr int kMostAlgorithms = 32;
constexpr float kBias = 2;

/// The defaults are those of `linear`.
struct Problem {
  std::size_t m = 16, n = 12, k = 8;
  bool tf32 = false;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  cublasOperation_t op_a = CUBLAS_OP_T, op_b = CUBLAS_OP_N;
  cublasLtOrder_t order = CUBLASLT_ORDER_COL;
  float first_of_b = 1;  ///< The rest of A and B are ones.
};

/// D = epilogue(alpha op(A) op(B)), and the algorithms that the heuristic has for it.
class Product {
 public:
  Product(cublasLtHandle_t handle, const Problem& problem) : handle_(handle), problem_(problem) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.op_a);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.op_b);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
    if (problem.epilogue != CUBLASLT_EPILOGUE_DEFAULT && problem.epilogue != CUBLASLT_EPILOGUE_RELU)
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data());
    const auto preference = create(REPRISE_VENDOR(cublasLtMatmulPreferenceCreate),
                                   REPRISE_VENDOR(cublasLtMatmulPreferenceDestroy));
    require_success(REPRISE_VENDOR(cublasLtMatmulPreferenceSetAttribute)(
        preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &kWorkspaceBytes,
        sizeof kWorkspaceBytes));
    int count = 0;
    status_ = REPRISE_VENDOR(cublasLtMatmulAlgoGetHeuristic)(
        handle, operation_.get(), a_layout_.get(), b_layout_.get(), d_layout_.get(),
        d_layout_.get(), preference.get(), kMostAlgorithms, algorithms.data(), &count);
    algorithms.resize(status_ == CUBLAS_STATUS_SUCCESS ? count : 0);
  }

  std::string summary() const {
    return fmt::format("status {}, {} algorithms", static_cast<int>(status_), algorithms.size());
  }

  int run(const cublasLtMatmulHeuristicResult_t& algorithm, cudaStream_t stream) const {
    cudaMemsetAsync(d.data(), 0, d.bytes(), stream);
    return REPRISE_VENDOR(cublasLtMatmul)(
        handle_, operation_.get(), &alpha, a_.data(), a_layout_.get(), b_.data(), b_layout_.get(),
        &beta, d.data(), d_layout_.get(), d.data(), d_layout_.get(), &algorithm.algo,
        workspace_.data(), algorithm.workspaceSize, stream);
  }

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    require_success(REPRISE_VENDOR(cublasLtMatmulDescSetAttribute)(
        operation_.get(), name, static_cast<const void*>(&value), sizeof(T)));
  }

  Layout layout(std::size_t rows, std::size_t columns, cublasOperation_t op) const {
    if (op == CUBLAS_OP_T) std::swap(rows, columns);
    Layout made =
        create(REPRISE_VENDOR(cublasLtMatrixLayoutCreate),
               REPRISE_VENDOR(cublasLtMatrixLayoutDestroy), CUDA_R_32F, rows, columns,
               static_cast<std::int64_t>(problem_.order == CUBLASLT_ORDER_COL ? rows : columns));
    require_success(REPRISE_VENDOR(cublasLtMatrixLayoutSetAttribute)(
        made.get(), CUBLASLT_MATRIX_LAYOUT_ORDER, &problem_.order, sizeof problem_.order));
    return made;
  }

  static Buffer ones(std::size_t count, float first = 1) {
    Floats values(count, 1);
    values[0] = first;
    return Buffer(values);
  }

  cublasLtHandle_t handle_;
  Problem problem_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_ =
      create(REPRISE_VENDOR(cublasLtMatmulDescCreate), REPRISE_VENDOR(cublasLtMatmulDescDestroy),
             problem_.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  Layout a_layout_ = layout(problem_.m, problem_.k, problem_.op_a);
  Layout b_layout_ = layout(problem_.k, problem_.n, problem_.op_b);
  Layout d_layout_ = layout(problem_.m, problem_.n, CUBLAS_OP_N);
  Buffer a_ = ones(problem_.m * problem_.k);
  Buffer b_ = ones(problem_.k * problem_.n, problem_.first_of_b);
  Buffer workspace_{is_emulated() ? 4096 : kWorkspaceBytes};
  cublasStatus_t status_;

 public:
  Buffer d{problem_.m * problem_.n * sizeof(float)};
  Buffer bias{Floats(std::max(problem_.m, problem_.n), kBias)};
  float alpha = 1, beta = 0;
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms{kMostAlgorithms};
};

class CublasLtProbe : public Probe {
 protected:
  void SetUp() override {
    open("cublasLt", CUBLAS_VER_MAJOR);
    if (IsSkipped()) return;
    handle = create(REPRISE_VENDOR(cublasLtCreate), REPRISE_VENDOR(cublasLtDestroy));
  }

  /// Runs every algorithm with a NaN that belongs in all of D's first column. Returns whether they
  /// all keep it.
  bool record_nans(cublasLtEpilogue_t epilogue) const {
    std::vector<Problem> problems{
        {}, {.m = 1024, .n = 512, .k = 768}, {.m = 64, .n = 32, .k = 8192}};
    if (is_emulated()) problems.resize(1);
    bool all_keep = true;
    for (Problem problem : problems) {
      for (const bool tf32 : {false, true}) {
        problem.tf32 = tf32;
        problem.epilogue = epilogue;
        problem.first_of_b = std::nanf("");
        const Product product(handle.get(), problem);
        std::string answer = product.summary() + "; workspace bytes and NaN of each:";
        for (const auto& algorithm : product.algorithms) {
          const int status = product.run(algorithm, stream);
          const Floats d = product.d.floats();
          const bool keeps = std::isnan(d[0]) && std::isnan(d[problem.m - 1]);
          answer += fmt::format(" {} {},", algorithm.workspaceSize,
                                status != 0 ? fmt::format("status {}", status)
                                : keeps     ? "kept"
                                            : fmt::format("became {}", d[0]));
          if (status != 0) continue;
          all_keep = all_keep && keeps;
          EXPECT_EQ(d.back(), problem.k + (epilogue == CUBLASLT_EPILOGUE_RELU ? 0 : kBias));
        }
        record(fmt::format("{}_{}x{}x{}", tf32 ? "tf32" : "fp32", problem.m, problem.n, problem.k),
               answer);
        EXPECT_FALSE(product.algorithms.empty());
      }
    }
    record("all_keep_nan", all_keep ? "yes" : "no");
    return all_keep;
  }

  std::shared_ptr<cublasLtContext> handle;
};

TEST_F(CublasLtProbe, NanThroughRelu) { record_nans(CUBLASLT_EPILOGUE_RELU); }

TEST_F(CublasLtProbe, NanThroughBiasAndRelu) { record_nans(CUBLASLT_EPILOGUE_RELU_BIAS); }

TEST_F(CublasLtProbe, ANanSurvivesTheBias) { EXPECT_TRUE(record_nans(CUBLASLT_EPILOGUE_BIAS)); }

TEST_F(CublasLtProbe, HostScalarsAreFixedAtCapture) {
  Product product(handle.get(), {});
  ASSERT_EQ(product.run(product.algorithms.at(0), stream), 0);
  product.alpha = 2;
  EXPECT_EQ(capture_and_replay([&] { EXPECT_EQ(product.run(product.algorithms[0], stream), 0); },
                               [&] { product.alpha = product.beta = std::nanf(""); }),
            cudaSuccess);
  EXPECT_EQ(product.d.floats()[0], 2 * Problem().k);
}

TEST_F(CublasLtProbe, EpiloguesInRowOrder) {
  REPRISE_SKIP_ON_EMULATOR("the double refuses them");
  for (const auto& [name, epilogue] :
       {std::pair("none", CUBLASLT_EPILOGUE_DEFAULT), std::pair("bias", CUBLASLT_EPILOGUE_BIAS),
        std::pair("relu", CUBLASLT_EPILOGUE_RELU)}) {
    const Product product(handle.get(), {.epilogue = epilogue, .order = CUBLASLT_ORDER_ROW});
    record(name, product.summary());
    EXPECT_TRUE(epilogue != CUBLASLT_EPILOGUE_DEFAULT || !product.algorithms.empty());
  }
}

TEST_F(CublasLtProbe, BiasGradientEpilogues) {
  REPRISE_SKIP_ON_EMULATOR("the double has only the form that linear uses");
  for (const bool tf32 : {false, true}) {
    for (const char side : {'A', 'B'}) {
      for (const std::string ops : {"NN", "NT", "TN"}) {
        const auto op = [](char letter) { return letter == 'T' ? CUBLAS_OP_T : CUBLAS_OP_N; };
        const auto epilogue = side == 'A' ? CUBLASLT_EPILOGUE_BGRADA : CUBLASLT_EPILOGUE_BGRADB;
        const Product product(handle.get(),
                              {128, 256, 512, tf32, epilogue, op(ops[0]), op(ops[1])});
        std::string answer = product.summary();
        if (!product.algorithms.empty()) {
          const int status = product.run(product.algorithms[0], stream);
          answer += fmt::format("; the first has status {} and sums 512 ones to {}", status,
                                product.bias.floats()[0]);
          EXPECT_TRUE(status != 0 || product.d.floats()[0] == 512);
        }
        record(fmt::format("{}_BGRAD{}_{}", tf32 ? "tf32" : "fp32", side, ops), answer);
      }
    }
  }
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

}  // namespace
}  // namespace reprise::test
