#include <cublasLt.h>

#include <cstdint>
#include <stdexcept>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::ElementsAre;

// D (2 x 1) = op(A) B, with A stored as 3 x 2. Matrices are column-major.
class CublasLt : public EmulatorTest {
 protected:
  CublasLt() {
    EXPECT_EQ(cublasLtCreate(&handle), CUBLAS_STATUS_SUCCESS);
    cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreferenceInit(&preference);
    cublasLtMatrixLayoutInit(&a_layout, CUDA_R_32F, 3, 2, 4);
    cublasLtMatrixLayoutInit(&b_layout, CUDA_R_32F, 3, 1, 3);
    cublasLtMatrixLayoutInit(&d_layout, CUDA_R_32F, 2, 1, 2);
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  }
  ~CublasLt() override { EXPECT_EQ(cublasLtDestroy(handle), CUBLAS_STATUS_SUCCESS); }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    EXPECT_EQ(
        cublasLtMatmulDescSetAttribute(&operation, name, static_cast<void*>(&value), sizeof(T)),
        CUBLAS_STATUS_SUCCESS);
  }

  template <class T>
  void set(cublasLtMatmulPreferenceAttributes_t name, T value) {
    EXPECT_EQ(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof value),
              CUBLAS_STATUS_SUCCESS);
  }

  template <class T>
  static void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, T value) {
    EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value),
              CUBLAS_STATUS_SUCCESS);
  }

  cublasStatus_t multiply(const float* b_data, float alpha = 1, float beta = 0) {
    cublasLtMatmulHeuristicResult_t result{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, &operation, &a_layout, &b_layout, &d_layout,
                                       &d_layout, &preference, 1, &result, &count);
    if (status != CUBLAS_STATUS_SUCCESS) return status;
    return cublasLtMatmul(handle, &operation, &alpha, a.data(), &a_layout, b_data, &b_layout, &beta,
                          d.data(), &d_layout, d.data(), &d_layout, &result.algo, nullptr, 0,
                          stream);
  }

  void expect_refusal(const float* b_data, const std::string& message) {
    EXPECT_THAT(findings_of([&] { EXPECT_NE(multiply(b_data), CUBLAS_STATUS_SUCCESS); }),
                is_one_refusal("cublasLtMatmul", message));
  }

  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatmulPreferenceOpaque_t preference{};
  cublasLtMatrixLayoutOpaque_t a_layout{}, b_layout{}, d_layout{};
  DeviceArray<float> a{{1, 2, 3, 99, -4, -5, -6}};
  DeviceArray<float> b{{1, 10, 100, 1 + 0x1p-12F, 0, 0}};
  DeviceArray<float> d{{1000, 2000, 3000, 4000}};
};

TEST_F(CublasLt, ScalesAndAccumulates) {
  EXPECT_EQ(multiply(b.data(), 2, 1), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(d.to_host(), ElementsAre(1642, 692, 3000, 4000));
}

TEST_F(CublasLt, ReadsCOnlyIfBetaIsNotZero) {
  mark_uninitialized(d.data(), d.bytes());
  EXPECT_THAT(findings_of([&] { multiply(b.data(), 1, 0); }), testing::IsEmpty());
  mark_uninitialized(d.data(), d.bytes());
  EXPECT_THAT(findings_of([&] { multiply(b.data(), 1, 1); }),
              ElementsAre(is_finding(FindingKind::uninitialized, "cublasLtMatmul", "")));
}

TEST_F(CublasLt, AddsABiasToEachRowBeforeTheRelu) {
  const DeviceArray<float> bias({0.5F, 600});
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data());
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(d.to_host(), ElementsAre(321.5, 0, 3000, 4000));
}

TEST_F(CublasLt, BatchesBroadcastAndTf32RoundsWhereThereAreTensorCores) {
  for (auto* layout : {&a_layout, &b_layout, &d_layout}) {
    set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2);
  }
  set(&b_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{3});
  set(&d_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{2});
  set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(d.to_host(), ElementsAre(321, -654, 1, -4));

  set_machine({.architecture = 75});
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(d.to_host()[2], 1 + 0x1p-12F);
}

TEST_F(CublasLt, HoldsTheCallerToThePromisedAlignment) {
  expect_refusal(b.data() + 1, "B must be aligned to 256 bytes");
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 4U);
  EXPECT_EQ(multiply(b.data() + 1), CUBLAS_STATUS_SUCCESS);
  expect_refusal(b.data() + 4, "B needs 12 bytes, but its allocation ends after 8");
}

TEST_F(CublasLt, RefusesWrongShapesAndPointers) {
  const float on_host[3] = {};
  expect_refusal(on_host, "B is not memory of the current device");
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N);
  expect_refusal(b.data(), "op(A) is 3 x 2 and op(B) is 3 x 1");
  set(&a_layout, CUBLASLT_MATRIX_LAYOUT_LD, std::int64_t{2});
  expect_refusal(b.data(), "the leading dimension of A is 2");
}

TEST_F(CublasLt, RefusesAMissingWorkspace) {
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{1} << 20);
  expect_refusal(b.data(), "needs a workspace");
}

TEST_F(CublasLt, RefusesAMissingOrMisalignedBias) {
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  expect_refusal(b.data(), "the bias pointer is not set");
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, b.data() + 1);
  expect_refusal(b.data(), "the bias must be aligned to 16 bytes");
}

TEST_F(CublasLt, InjectedErrorsWriteNothingAndEndWithTheirScope) {
  {
    const InjectFaults outer("cudnn:query,cublasLt:error");
    {
      const InjectFaults inner("cublasLt:query");
      EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_INTERNAL_ERROR);
    }
    EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_EXECUTION_FAILED);
    expect_refusal(b.data() + 1, "B must be aligned");
  }
  EXPECT_THAT(d.to_host(), ElementsAre(1000, 2000, 3000, 4000));
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
}

TEST_F(CublasLt, AnInjectedWrongResultReportsSuccess) {
  const InjectFaults faults("cublasLt:wrong");
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(d.to_host(), ElementsAre(643, 1, 3000, 4000));
}

TEST_F(CublasLt, AnInjectedLateErrorSparesTheFirstCalls) {
  const InjectFaults faults("cublasLt:late=2");
  for (int call = 0; call < 4; ++call) {
    EXPECT_EQ(multiply(b.data()),
              call < 2 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED);
  }
}

TEST_F(CublasLt, AnInjectedCaptureFaultSparesEagerCalls) {
  const InjectFaults faults("cublasLt:capture");
  EXPECT_EQ(status_of_capturing(stream, [&] { multiply(b.data()); }),
            cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(d.to_host(), ElementsAre(321, -654, 3000, 4000));
}

TEST_F(CublasLt, AnInjectedLateCaptureFaultCountsCapturesAndNotCalls) {
  const InjectFaults faults("cublasLt:late_capture=2");
  const auto twice = [&] {
    multiply(b.data());
    multiply(b.data());
  };
  twice();
  EXPECT_OK(status_of_capturing(stream, twice));
  EXPECT_OK(status_of_capturing(stream, twice));
  EXPECT_EQ(status_of_capturing(stream, twice), cudaErrorStreamCaptureInvalidated);
}

TEST_F(CublasLt, TextThatIsNoFaultIsRefusedAndInjectsNothing) {
  for (const std::string text : {"cublas:error", "cudnn", "cudnn:slow", "cudnn:late",
                                 "cudnn:late=-1", "cudnn:late=2x", "cudnn:error=2"}) {
    EXPECT_THAT([&] { const InjectFaults faults("cublasLt:error," + text); },
                testing::ThrowsMessage<std::invalid_argument>(
                    testing::HasSubstr('"' + text + "\" is not a fault")));
  }
  EXPECT_EQ(multiply(b.data()), CUBLAS_STATUS_SUCCESS);
}

}  // namespace
}  // namespace reprise::emulator
