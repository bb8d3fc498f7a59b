// The choice between one thread and the pool, fed times that are written out here.
#include "compile/thread_choice.h"

#include <gtest/gtest.h>

namespace reprise::test {
namespace {

/// How many of 4,000 replays run alone.
int replays_alone(detail::ThreadChoice& choice, double alone_seconds, double pool_seconds) {
  int alone = 0;
  for (int replay = 0; replay < 4000; ++replay) {
    alone += choice.runs_alone() ? 1 : 0;
    choice.add(choice.runs_alone() ? alone_seconds : pool_seconds);
  }
  return alone;
}

TEST(ThreadChoice, FollowsWhicheverIsFasterAndSeldomTriesTheOther) {
  detail::ThreadChoice choice;
  EXPECT_LT(replays_alone(choice, 100e-6, 70e-6), 80);
  EXPECT_GT(replays_alone(choice, 100e-6, 160e-6), 2900);
  EXPECT_GT(replays_alone(choice, 100e-6, 160e-6), 3950);
  EXPECT_LT(replays_alone(choice, 100e-6, 70e-6), 1100);
}

TEST(ThreadChoice, ALargePlanNeverRunsAlone) {
  detail::ThreadChoice choice;
  EXPECT_EQ(replays_alone(choice, 1e-3, 5e-3), 0);
}

}  // namespace
}  // namespace reprise::test
