#include <future>

#include "nn/classifier.h"

namespace reprise::test {
namespace {

template <class Work>
auto in_new_thread(Work work) {
  return std::async(std::launch::async, work).get();
}

class ModeInNewThread : public testing::Test {
 protected:
  ModeInNewThread() { nn::move_to(norm, test_device()); }

  static testing::AssertionResult is_refused(const std::function<void()>& work,
                                             std::string_view op) {
    return throws([&] { in_new_thread(work); }, {op, "EvalMode", "TrainMode"});
  }

  nn::BatchNorm1d norm{3};
  const Tensor x = noise({8, 3}) + 5;
};

TEST_F(ModeInNewThread, IsInDoubtForAllThatDependsOnIt) {
  EXPECT_TRUE(is_refused([&] { dropout(x, 0.5); }, "dropout"));
  EXPECT_TRUE(is_refused([&] { norm(x); }, "batch_norm"));
  const Tensor sequence = noise({1, 3, 4});
  EXPECT_TRUE(is_refused([&] { attention(sequence, sequence, sequence, 1, {.dropout = 0.1}); },
                         "attention"));
  EXPECT_TRUE(is_refused(is_training, "is_training"));
  EXPECT_TRUE(holds(norm.running_mean, {0, 0, 0}));
}

TEST_F(ModeInNewThread, IsNotNeededWhereItChangesNothing) {
  norm.set_frozen_statistics(true);
  const nn::BatchNorm1d untracked(3, {.affine = false, .track_running_stats = false});
  const auto run = [&] { return dropout(untracked(x) + norm(x), 0); };
  EXPECT_TRUE(same_bits(in_new_thread(run), run()));
}

TEST_F(ModeInNewThread, IsWhatTheThreadStates) {
  const auto serve = [&] {
    const EvalMode evaluation;
    return dropout(norm(x), 0.5);
  };
  EXPECT_TRUE(is_close(in_new_thread(serve), x, {.relative = 1e-4}));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {0}));
  in_new_thread([&] {
    const TrainMode training;
    norm(x);
  });
  EXPECT_TRUE(holds(norm.num_batches_tracked, {1}));
}

TEST_F(ModeInNewThread, IsInDoubtForAStepThatWasCompiledInTraining) {
  auto forward = compile([&](const Tensor& input) { return norm(input).detach(); });
  for (int call = 0; call < 3; ++call) forward(x);
  EXPECT_TRUE(is_refused([&] { forward(x); }, "batch_norm"));
  EXPECT_TRUE(holds(norm.num_batches_tracked, {3}));
}

}  // namespace
}  // namespace reprise::test
