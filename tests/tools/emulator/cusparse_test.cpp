#include <cusparse.h>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr cusparseOperation_t kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr cusparseOperation_t kTransposed = CUSPARSE_OPERATION_TRANSPOSE;

// S = | 1 0 2 |   X = | 1 2 |   Y = | 10 20 |
//     | 0 3 0 |       | 3 4 |       | 30 40 |
//                     | 5 6 |
class Cusparse : public EmulatorTest {
 protected:
  Cusparse() {
    EXPECT_EQ(cusparseCreate(&handle), CUSPARSE_STATUS_SUCCESS);
    EXPECT_EQ(cusparseSetStream(handle, stream), CUSPARSE_STATUS_SUCCESS);
    cusparseCreateCsr(&s, 2, 3, 3, offsets.data(), columns.data(), values.data(),
                      CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    cusparseCreateDnMat(&x, 3, 2, 2, x_values.data(), CUDA_R_32F, CUSPARSE_ORDER_ROW);
    cusparseCreateDnMat(&y, 2, 2, 2, y_values.data(), CUDA_R_32F, CUSPARSE_ORDER_ROW);
  }
  ~Cusparse() override {
    cusparseDestroyDnMat(y);
    cusparseDestroyDnMat(x);
    EXPECT_EQ(cusparseDestroySpMat(s), CUSPARSE_STATUS_SUCCESS);
    EXPECT_EQ(cusparseDestroy(handle), CUSPARSE_STATUS_SUCCESS);
  }

  // Calls cusparseSpMM or one of its two companions, for c = 2 op(S) b + beta c.
  template <class Routine, class Last>
  cusparseStatus_t spmm(Routine routine, cusparseOperation_t op, cusparseDnMatDescr_t b,
                        cusparseDnMatDescr_t c, Last last) {
    return routine(handle, op, kPlain, &alpha, s, b, &beta, c, CUDA_R_32F, algorithm, last);
  }

  std::vector<Finding> findings_of_product() {
    return findings_of([&] { spmm(cusparseSpMM, kPlain, x, y, buffer.data()); });
  }

  void set_first_column(int column) const {
    EXPECT_OK(cudaMemcpyAsync(columns.data(), &column, sizeof column, cudaMemcpyDefault, stream));
  }

  cusparseHandle_t handle = nullptr;
  DeviceArray<int> offsets{{0, 2, 3}};
  DeviceArray<int> columns{{0, 2, 1}};
  DeviceArray<float> values{{1, 2, 3}};
  DeviceArray<float> x_values{{1, 2, 3, 4, 5, 6}};
  DeviceArray<float> y_values{{10, 20, 30, 40}};
  DeviceArray<char> buffer{4096};
  cusparseSpMatDescr_t s = nullptr;
  cusparseDnMatDescr_t x = nullptr;
  cusparseDnMatDescr_t y = nullptr;
  float alpha = 2;
  float beta = 0;
  cusparseSpMMAlg_t algorithm = CUSPARSE_SPMM_CSR_ALG1;
};

TEST_F(Cusparse, SpmmScalesAndAccumulates) {
  beta = 1;
  EXPECT_EQ(spmm(cusparseSpMM, kPlain, x, y, buffer.data()), CUSPARSE_STATUS_SUCCESS);
  EXPECT_THAT(y_values.to_host(), ElementsAre(32, 48, 48, 64));
}

TEST_F(Cusparse, SpmmTransposesExceptWithAlgorithm3) {
  EXPECT_EQ(spmm(cusparseSpMM, kTransposed, y, x, buffer.data()), CUSPARSE_STATUS_SUCCESS);
  EXPECT_THAT(x_values.to_host(), ElementsAre(20, 40, 180, 240, 40, 80));

  algorithm = CUSPARSE_SPMM_CSR_ALG3;
  const auto findings = findings_of([&] {
    EXPECT_EQ(spmm(cusparseSpMM, kTransposed, y, x, buffer.data()), CUSPARSE_STATUS_NOT_SUPPORTED);
  });
  EXPECT_THAT(findings, is_one_refusal("cusparseSpMM", "cannot transpose A"));
}

TEST_F(Cusparse, SddmmSamplesByThePatternAndIgnoresTheValues) {
  EXPECT_EQ(cusparseSDDMM(handle, kPlain, kTransposed, &alpha, y, x, &beta, s, CUDA_R_32F,
                          CUSPARSE_SDDMM_ALG_DEFAULT, buffer.data()),
            CUSPARSE_STATUS_SUCCESS);
  EXPECT_THAT(values.to_host(), ElementsAre(100, 340, 500));
}

TEST_F(Cusparse, RefusesWrongShapes) {
  std::size_t bytes = 0;
  EXPECT_THAT(findings_of([&] { spmm(cusparseSpMM_bufferSize, kPlain, y, x, &bytes); }),
              is_one_refusal("cusparseSpMM_bufferSize", "op(A) is 2 x 3 and op(B) is 2 x 2"));
}

TEST_F(Cusparse, NeedsAllOfTheBufferThatItAskedFor) {
  std::size_t bytes = 0;
  EXPECT_EQ(spmm(cusparseSpMM_bufferSize, kPlain, x, y, &bytes), CUSPARSE_STATUS_SUCCESS);
  const DeviceArray<char> small(bytes - 1);
  EXPECT_THAT(findings_of([&] { spmm(cusparseSpMM, kPlain, x, y, small.data()); }),
              is_one_refusal("cusparseSpMM", "the buffer needs"));
}

TEST_F(Cusparse, ABadIndexFaults) {
  set_first_column(3);
  EXPECT_THAT(findings_of_product(), ElementsAre(is_finding(FindingKind::out_of_bounds,
                                                            "cusparseSpMM", "column index 3")));
}

TEST_F(Cusparse, PreprocessingFixesTheIndicesAndTheBuffer) {
  const auto has_changed = is_one_refusal("cusparseSpMM", "changed since preprocessing");
  EXPECT_EQ(spmm(cusparseSpMM_preprocess, kPlain, x, y, buffer.data()), CUSPARSE_STATUS_SUCCESS);
  EXPECT_THAT(findings_of_product(), IsEmpty());
  set_first_column(1);
  EXPECT_THAT(findings_of_product(), has_changed);
  set_first_column(0);
  EXPECT_OK(cudaMemsetAsync(buffer.data(), 0, 8, stream));
  EXPECT_THAT(findings_of_product(), has_changed);
}

TEST_F(Cusparse, RunsOnTheStreamOfItsHandle) {
  EXPECT_OK(cudaMemsetAsync(y_values.data(), 0, y_values.bytes(), other_stream));
  EXPECT_THAT(findings_of_product(),
              ElementsAre(is_finding(FindingKind::missing_synchronization, "cusparseSpMM", "")));
}

TEST_F(Cusparse, InjectedFaultsFailQueriesProductsAndCaptures) {
  const InjectFaults faults("cusparse:query,cusparse:capture,cusparse:late=1");
  const auto multiply = [&] { return spmm(cusparseSpMM, kPlain, x, y, buffer.data()); };
  std::size_t bytes = 0;
  EXPECT_EQ(spmm(cusparseSpMM_bufferSize, kPlain, x, y, &bytes), CUSPARSE_STATUS_INTERNAL_ERROR);
  EXPECT_EQ(status_of_capturing(stream, multiply), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(multiply(), CUSPARSE_STATUS_EXECUTION_FAILED);
}

TEST_F(Cusparse, InjectedWrongResultsReachBothProducts) {
  const InjectFaults faults("cusparse:wrong");
  EXPECT_EQ(cusparseSDDMM(handle, kPlain, kTransposed, &alpha, y, x, &beta, s, CUDA_R_32F,
                          CUSPARSE_SDDMM_ALG_DEFAULT, buffer.data()),
            CUSPARSE_STATUS_SUCCESS);
  EXPECT_THAT(values.to_host(), ElementsAre(201, 681, 1001));
  EXPECT_EQ(spmm(cusparseSpMM, kPlain, x, y, buffer.data()), CUSPARSE_STATUS_SUCCESS);
  EXPECT_EQ(y_values.to_host()[2], 2 * (2 * 1001 * 3) + 1);
}

}  // namespace
}  // namespace reprise::emulator
