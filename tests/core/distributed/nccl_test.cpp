// One GPU can hold only one rank, but that is enough to meet the real library.
#include "reprise/kernels/detail/collective.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using detail::Collective;
using detail::cuda::Communicator;

TEST(Nccl, OneRankKeepsItsValuesThroughEveryCollective) {
  try {
    Communicator::require_library();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const int gpu = test_device().index();
  Communicator communicator(Communicator::make_id(), 0, 1, gpu);
  const Tensor x = on_device(tensor({1.5f, -2.f, 3.f}));
  using enum Collective::Kind;
  for (const Collective::Kind kind : {sum, min, max, broadcast}) {
    communicator.enqueue({.kind = kind, .number = Collective::Number::float32, .count = 3},
                         x.operator kernels::In().address, detail::cuda::compute_stream(gpu));
  }
  communicator.finish();
  EXPECT_TRUE(holds(x, {1.5, -2, 3}));
}

}  // namespace
}  // namespace reprise::test
