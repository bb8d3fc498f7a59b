// A fault on request, with which `./dev gpu-check` can be shown to survive one.
#include <cstdlib>

#include "cuda/tuner/benchmark_kernels.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Planted, IllegalAddress) {
  if (std::getenv("REPRISE_TEST_PLANT_FAULT") == nullptr) {
    GTEST_SKIP() << "It fails on purpose, and only if REPRISE_TEST_PLANT_FAULT is set.";
  }
  const int gpu = test_device().index();
  detail::cuda::fill_with_small_integers(nullptr, 4, 1, 0, detail::cuda::compute_stream(gpu));
  EXPECT_NO_THROW(detail::cuda::synchronize(gpu));
}

}  // namespace
}  // namespace reprise::test
