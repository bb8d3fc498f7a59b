#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Readback, KeepsTheValuesThatATensorHadAndRefusesALargeOne) {
  const Tensor x = floats({1, 2, 3, 4}, {2, 2});
  const Readback early(transpose(x));
  assign(x, 7);
  EXPECT_TRUE(early.get().device().is_cpu());
  EXPECT_EQ(early.get().to_vector(), (std::vector<float>{1, 3, 2, 4}));
  EXPECT_TRUE(throws([] { Readback(noise({65})); }, {"Readback", "260 bytes", "Reduce"}));
  EXPECT_TRUE(throws([&] { compile([&] { Readback{x}; })(); }, {"Readback"}));
}

TEST(Readback, ThrowsABadIndexThatCameBeforeIt) {
  if (test_device().is_cpu()) GTEST_SKIP() << "On the CPU the op itself throws.";
  const Readback good(floats({1}));
  const Readback bad(index_select(floats({1, 2}), 0, int64s({5})));
  EXPECT_EQ(good.get().item(), 1);
  EXPECT_TRUE(throws([&] { bad.get(); }, {"index_select", "5"}));
}

}  // namespace
}  // namespace reprise::test
