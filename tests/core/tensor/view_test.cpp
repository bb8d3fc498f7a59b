// What shares memory with what, and writing in place.
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(View, SeesWhatIsWrittenToItsBase) {
  const Tensor x = counting({2, 1, 6});
  const Tensor views[] = {reshape(x, {3, 4}),
                          flatten(x),
                          permute(x, {2, 0, 1}),
                          transpose(x),
                          squeeze(x, 1),
                          unsqueeze(x, 0),
                          expand(x, {2, 3, 6}),
                          slice(x, 2, 1, 5, 2),
                          select(x, 2, 3),
                          split(x, 4, 2)[1],
                          reshape(slice(x, 2, 0, 4), {2, 2, 2})};
  assign(x, -1);
  for (const Tensor& view : views) EXPECT_TRUE(same_bits(view, full_like(view, -1)));
}

TEST(View, LaunchesNothing) {
  const Tensor x = counting({4, 6});
  const Profiler profiler;
  const Tensor view = expand(unsqueeze(slice(transpose(reshape(x, {3, 8})), 0, 2), 0), {2, 6, 3});
  EXPECT_EQ(view.strides(), Strides(0, 1, 8));
  EXPECT_FALSE(view.is_contiguous());
  EXPECT_TRUE(profiler.profile().ops.empty());
}

TEST(View, OutlivesItsBase) {
  const Tensor row = counting({3, 2})[2];
  const Tensor would_reuse_the_memory = filled({3, 2}, -1);
  EXPECT_TRUE(holds(row, {4, 5}));
}

TEST(Reshape, CopiesWhereTheStridesAllowNoView) {
  const Tensor x = counting({2, 3});
  const Tensor flat = flatten(transpose(x));
  assign(x, -1);
  EXPECT_TRUE(holds(flat, {0, 3, 1, 4, 2, 5}));
}

TEST(Split, MakesTheLastPieceShorter) {
  const std::vector<Tensor> pieces = split(counting({5}), 2);
  ASSERT_EQ(pieces.size(), 3U);
  EXPECT_TRUE(holds(pieces[1], {2, 3}));
  EXPECT_TRUE(holds(pieces[2], {4}));
}

TEST(Assign, WritesThroughAViewAndNowhereElse) {
  const Tensor x = filled({3, 3}, 0);
  assign(slice(transpose(x), 0, 0, kEnd, 2), floats({1, 2, 3}));
  EXPECT_TRUE(holds(x, {1, 0, 1, 2, 0, 2, 3, 0, 3}));
}

TEST(Assign, ConvertsToTheTypeOfItsTarget) {
  const Tensor x = int64s({0, 0});
  assign(x, floats({1.9f, -2.9f}));
  EXPECT_TRUE(same_bits(x, int64s({1, -2})));
}

TEST(Assign, ReadsAllOfASourceThatOverlapsItsTarget) {
  const Tensor shifted = counting({6});
  assign(slice(shifted, 0, 1), slice(shifted, 0, 0, -1));
  EXPECT_TRUE(holds(shifted, {0, 0, 1, 2, 3, 4}));

  const Tensor mirrored = counting({2, 2});
  assign(mirrored, transpose(mirrored));
  EXPECT_TRUE(holds(mirrored, {0, 2, 1, 3}));
}

TEST(Assign, RefusesATargetWhoseElementsShareMemory) {
  EXPECT_TRUE(
      throws([] { assign(expand(floats({1}), {3}), counting({3})); }, {"assign", "share memory"}));
}

TEST(Assign, DoesNotBroadcastItsTarget) {
  EXPECT_TRUE(throws([] { assign(counting({3}), counting({2, 3})); }, {"assign", "[2, 3]", "[3]"}));
}

}  // namespace
}  // namespace reprise::test
