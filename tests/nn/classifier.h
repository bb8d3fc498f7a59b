#pragma once

#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {

/// A small training run with all that a replay must keep alive: Adam's step count, a schedule,
/// dropout and clipping. Its randomness is the thread's.
struct Classifier {
  static constexpr std::int64_t kFeatures = 6;
  static constexpr std::int64_t kClasses = 3;
  static constexpr std::int64_t kRows = 12;

  nn::Sequential model{nn::Linear(kFeatures, 16), nn::Relu{}, nn::Dropout{0.25},
                       nn::Linear(16, kClasses)};
  nn::Adam adam{model, {.lr = nn::cosine(0.05, 50), .weight_decay = 1e-3}};

  Classifier() { nn::move_to(model, test_device()); }

  static Tensor batch() { return noise({kRows, kFeatures}); }

  /// Learns to tell which of the first features is the largest.
  Tensor step(const Tensor& x) {
    Tensor loss = cross_entropy(model(x), argmax(slice(x, 1, 0, kClasses), 1));
    Gradients gradients = backward(loss);
    nn::clip_grad_norm(gradients, 0.5);
    adam.update(gradients);
    return loss;
  }
};

/// Trains a new Classifier on fresh batches. Returns its final weights and its "losses".
inline TensorMap train_classifier(std::uint64_t seed, int steps, const CompileOptions& options) {
  const TrainMode training;
  manual_seed(seed);
  Classifier run;
  auto step = compile([&](const Tensor& x) { return run.step(x); }, options);
  std::vector<Tensor> losses(steps);
  for (Tensor& loss : losses) loss = step(Classifier::batch());
  EXPECT_EQ(step.stats().replays, options.enabled ? steps - 2 : 0) << step.stats().why_eager;

  TensorMap outcome = nn::state_dict(run.model);
  outcome["losses"] = stack(losses);
  return outcome;
}

inline void expect_same_bits(const TensorMap& actual, const TensorMap& expected) {
  EXPECT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    EXPECT_TRUE(same_bits(actual.at(name), tensor)) << name;
  }
}

}  // namespace reprise::test
