// Checking a GPU's plan against the step itself, bit for bit.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reprise/kernels/detail/tuner.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {

using detail::cuda::ForceCandidates;
using Tensors = std::vector<Tensor>;
using Step = std::function<Tensors()>;

struct Replay {
  Tensors results;
  double bytes = 0;
  std::int64_t launches = 0;
  std::string ops;  ///< Each on a line, with its kernel.
};

/// What a replay gives and does. `step` must give the same on every call.
inline Replay checked_replay(const Step& step) {
  const Step seeded = [&] {
    manual_seed(3);
    return step();
  };
  auto compiled = compile(seeded);
  const Tensors eager = compiled();
  compiled();
  const Profiler profiler({.warmup_steps = 0});
  Replay replay{.results = compiled(), .launches = compiled.stats().launches};
  EXPECT_EQ(compiled.stats().replays, 1) << compiled.stats().why_eager;
  for (const OpProfile& op : profiler.profile().ops) {
    replay.bytes += op.bytes;
    replay.ops += op.op + ' ' + op.kernel + '\n';
  }
  for (std::size_t i = 0; i < eager.size(); ++i)
    EXPECT_TRUE(same_bits(replay.results.at(i), eager[i])) << "result " << i;
  return replay;
}

/// The loss's gradients, with the loss last.
inline Tensors with_gradients(const Tensor& loss) {
  Tensors results = backward(loss).values();
  results.push_back(loss);
  return results;
}

template <class Model>
Model on_gpu(Model model) {
  nn::move_to(model, test_device());
  return model;
}

}  // namespace reprise::test
