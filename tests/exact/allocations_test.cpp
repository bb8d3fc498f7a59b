// What REPRISE_EXACT_ALLOCATIONS=1 does, and the bugs that the emulator can then see.
#include <functional>
#include <vector>

#include "reprise/core/extension.h"
#include "reprise/kernels/detail/embedding.h"
#include "support/findings.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using emulator::FindingKind;

// A table this small fills less than half of the cache's smallest block.
constexpr std::int64_t kRows = 5;
constexpr std::int64_t kWidth = 3;

enum class Overrun : std::uint8_t { none, of_the_result, of_the_scratch };

/// Global, so that a plan cannot tell the launches with the bug from those without.
Overrun overrun = Overrun::none;

/// The library's kernel for an embedding's gradient, told that its table has a row too many.
struct FaultyGradient {
  static constexpr const char* kName = "faulty_gradient";
  kernels::Out table;
  kernels::In dy, ids;
  REPRISE_FIELDS(table, dy, ids)

  kernels::Cost cost() const { return {.bytes = table.bytes()}; }
};

template <class Stream>
kernels::Prepared prepare(const FaultyGradient& kernel, Stream& /*stream*/) {
  return {.scratch_bytes = static_cast<std::size_t>(kernel.table.bytes())};
}

template <class Stream>
void run(const FaultyGradient& kernel, Stream& stream) {
  detail::EmbeddingGradient inner{
      .dweight = kernel.table, .dy = kernel.dy, .ids = kernel.ids, .places = kernel.ids};
  if (overrun != Overrun::none) inner.dweight.shape = {kRows + 1, kWidth};
  if (overrun == Overrun::of_the_scratch) inner.dweight.address = stream.scratch;
  detail::run(inner, stream);
}

/// The table is a temporary, which a plan would place in its arena.
Tensor sum_of_table(const Tensor& dy, const Tensor& ids) {
  const Tensor table = empty({kRows, kWidth}, {.device = dy.device()});
  launch("faulty_gradient", FaultyGradient{.table = table, .dy = dy, .ids = ids});
  return sum(table);
}

/// The fault that ends a kernel also makes the host's next call throw.
std::vector<emulator::Finding> findings_of(const std::function<void()>& body) {
  return emulator_findings_of([&] {
    try {
      body();
      synchronize(test_device());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  });
}

TEST(ExactAllocations, AreNeitherRoundedUpNorCached) {
  const MemoryStats before = memory_stats(test_device());
  for (int i = 0; i < 2; ++i) {
    const Tensor x = empty({kRows, kWidth}, {.device = test_device()});
    EXPECT_EQ(memory_stats(test_device()).in_use_bytes - before.in_use_bytes,
              kRows * kWidth * sizeof(float))
        << "Set REPRISE_EXACT_ALLOCATIONS=1 for this program, as CTest does.";
  }
  EXPECT_EQ(memory_stats(test_device()).cached_bytes, 0U);
  EXPECT_EQ(memory_stats(test_device()).system_allocations, before.system_allocations + 2);
}

TEST(ExactAllocations, ShowAReadOfWhatOnlyAnEarlierTensorWrote) {
  if (!is_emulated()) GTEST_SKIP() << "Only the emulator has findings.";
  filled({kRows, kWidth}, 1);
  const auto findings = findings_of([] { sum(empty({kRows, kWidth}, {.device = test_device()})); });
  ASSERT_FALSE(findings.empty());
  EXPECT_TRUE(findings.front().kind == FindingKind::uninitialized) << findings.front().message;
}

class OverrunByOneRow : public testing::TestWithParam<Overrun> {
 protected:
  void SetUp() override {
    if (!is_emulated()) GTEST_SKIP() << "It would corrupt real memory.";
  }
  void TearDown() override { overrun = Overrun::none; }

  static void expect_it_found_in(const std::function<void()>& body) {
    overrun = GetParam();
    const auto findings = findings_of(body);
    ASSERT_EQ(findings.size(), 1U);
    EXPECT_TRUE(findings[0].kind == FindingKind::out_of_bounds) << findings[0].message;
    EXPECT_TRUE(contains(findings[0].file, {"embedding.cu"}));
    EXPECT_TRUE(contains(findings[0].message, {"offset 60 of an allocation of 60 bytes"}));
  }

  const Tensor dy = filled({2, kWidth}, 1);
  const Tensor ids = arange(2, {DType::int64, test_device()});
};

TEST_P(OverrunByOneRow, IsFoundInAnEagerOp) {
  EXPECT_EQ(sum_of_table(dy, ids).item(), 2 * kWidth);
  expect_it_found_in([&] { sum_of_table(dy, ids); });
}

TEST_P(OverrunByOneRow, IsFoundInAReplay) {
  auto step = compile(sum_of_table);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(step(dy, ids).item(), 2 * kWidth);
  EXPECT_EQ(step.stats().why_eager, "it was the second recording, which made the plan");
  expect_it_found_in([&] { step(dy, ids); });
}

INSTANTIATE_TEST_SUITE_P(Of, OverrunByOneRow,
                         testing::Values(Overrun::of_the_result, Overrun::of_the_scratch),
                         [](const testing::TestParamInfo<Overrun>& each) {
                           return each.param == Overrun::of_the_result ? "AResult" : "Scratch";
                         });

}  // namespace
}  // namespace reprise::test
