#include <cusparse.h>
#include <fmt/format.h>

#include <cmath>

#include "probe.h"

namespace reprise::test {
namespace {

constexpr int kNodes = 96;
constexpr float kOne = 1;
constexpr cusparseOperation_t kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;

/// Y = S X, and the entries of X X^T that S has, in small integers so that both are exact.
struct Products {
  /// With `repeats`, each row holds its entries twice, and the last is a padded batch's self-loops.
  Products(int width, bool repeats)
      : x(normal_floats(std::size_t{kNodes} * width, 1, 3)), y(x.size()) {
    for (float& value : x) value = std::round(value);
    for (int row = 0; row < kNodes; ++row) {
      const bool pads = repeats && row == kNodes - 1;
      for (int entry = 0; entry < (pads ? 700 : 6); ++entry) {
        const int column = pads ? row : row % 16 + 16 * (repeats ? entry / 2 : entry);
        columns.push_back(column);
        values.push_back(static_cast<float>(1 + entry % 3));
        sampled.push_back(0);
        for (int i = 0; i < width; ++i) {
          y[row * width + i] += values.back() * x[column * width + i];
          sampled.back() += x[row * width + i] * x[column * width + i];
        }
      }
      offsets.push_back(static_cast<int>(columns.size()));
    }
  }

  std::vector<int> offsets{0}, columns;
  Floats x, y, values, sampled;
};

class CusparseProbe : public Probe {
 protected:
  void SetUp() override { open("cusparse", CUSPARSE_VER_MAJOR); }

  /// Calls both routines as the library does: into zeros with beta = 1, and unpreprocessed.
  void record_products(int width, bool repeats) const {
    const auto handle = create(REPRISE_VENDOR(cusparseCreate), REPRISE_VENDOR(cusparseDestroy));
    require_success(REPRISE_VENDOR(cusparseSetStream)(handle.get(), stream));
    const Products host(width, repeats);
    const Buffer offsets(host.offsets), columns(host.columns), values(host.values);
    const Buffer x(host.x), y(host.y);
    const auto dense = [&](const Buffer& data) {
      return create(REPRISE_VENDOR(cusparseCreateDnMat), REPRISE_VENDOR(cusparseDestroyDnMat),
                    kNodes, width, width, data.data(), CUDA_R_32F, CUSPARSE_ORDER_ROW);
    };
    const auto sparse = [&] {
      return create(REPRISE_VENDOR(cusparseCreateCsr), REPRISE_VENDOR(cusparseDestroySpMat), kNodes,
                    kNodes, host.offsets.back(), offsets.data(), columns.data(), values.data(),
                    CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    };
    const auto measure = [&](const std::string& name, bool is_used, auto call, auto query,
                             auto compute, const Buffer& result, const Floats& expected) {
      std::size_t bytes = 0;
      int status = call(query, &bytes);
      const Buffer buffer(status == 0 ? bytes : 0);
      require_success(cudaMemsetAsync(result.data(), 0, result.bytes(), stream));
      if (status == 0) status = call(compute, buffer.data());
      const double error = relative_error(result.floats(), expected);
      record(fmt::format("{}_width{}", name, width),
             fmt::format("status {}, buffer {} bytes, error {:.1e}", status, bytes, error));
      EXPECT_TRUE(repeats || !is_used || (status == 0 && error == 0)) << name;
    };
    for (const auto& [name, choice] : {std::pair("spmm_alg2", CUSPARSE_SPMM_CSR_ALG2),
                                       std::pair("spmm_alg1", CUSPARSE_SPMM_CSR_ALG1),
                                       std::pair("spmm_alg3", CUSPARSE_SPMM_CSR_ALG3)}) {
      const auto spmm = [&, algorithm = choice](auto function, auto last) {
        return function(handle.get(), kPlain, kPlain, &kOne, sparse().get(), dense(x).get(), &kOne,
                        dense(y).get(), CUDA_R_32F, algorithm, last);
      };
      measure(name, choice == CUSPARSE_SPMM_CSR_ALG2, spmm, REPRISE_VENDOR(cusparseSpMM_bufferSize),
              REPRISE_VENDOR(cusparseSpMM), y, host.y);
    }
    const auto sddmm = [&](auto function, auto last) {
      return function(handle.get(), kPlain, CUSPARSE_OPERATION_TRANSPOSE, &kOne, dense(x).get(),
                      dense(x).get(), &kOne, sparse().get(), CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT,
                      last);
    };
    measure("sddmm", true, sddmm, REPRISE_VENDOR(cusparseSDDMM_bufferSize),
            REPRISE_VENDOR(cusparseSDDMM), values, host.sampled);
  }
};

TEST_F(CusparseProbe, DistinctEntriesGiveExactProducts) {
  for (const int width : {7, 64}) record_products(width, false);
}

TEST_F(CusparseProbe, RepeatedEntries) {
  REPRISE_SKIP_ON_EMULATOR("the double can only guess");
  for (const int width : {7, 64}) record_products(width, true);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

}  // namespace
}  // namespace reprise::test
