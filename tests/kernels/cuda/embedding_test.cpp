// An embedding's gradient on a GPU, where a frequent id has blocks of its own.
#include "reprise/kernels/detail/embedding.h"

#include "operands.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(EmbeddingKernel, SumsEveryIdHoweverItsTermsLieAmongThePieces) {
  // One fills a piece exactly, one spans two and fills neither, one is padding and one out of
  // range.
  std::vector<std::int64_t> sorted;
  for (const auto& [id, count] :
       {std::pair{0, 64}, {1, 1}, {2, 126}, {4, 700}, {5, 130}, {6, 3}, {9, 130}}) {
    sorted.insert(sorted.end(), count, id);
  }
  const Tensor ids = tensor(sorted);
  for (const std::int64_t width : {5, 36}) {
    const Tensor dweight = zeros({8, width}),
                 dy = randint({ids.numel(), width}, -9, 9).to(DType::float32);
    EXPECT_TRUE(
        agrees_with_cpu(detail::EmbeddingGradient{dweight, dy, ids, randperm(ids.numel()), 5}));
    EXPECT_TRUE(agrees_with_cpu(detail::EmbeddingGradient{dweight, dy, ids}));
    EXPECT_TRUE(agrees_with_cpu(
        detail::LookedUpGradient{{zeros(dy.shape()), dy, ids, randperm(ids.numel()), 5}}));
  }
}

}  // namespace
}  // namespace reprise::test
