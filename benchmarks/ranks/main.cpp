// How much faster all the ranks train lstm/h128 than one does: mpirun -n 2 bench_ranks.
//
// The two take turns, step by step, so that both meet the same machine. While rank 0 works alone,
// the others sleep.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "common/job.h"
#include "reprise/core/detail/statistics.h"
#include "steps/runoff_trainer.h"

namespace {

using namespace reprise;
using bench::RunoffTrainer;

constexpr int kWarmupSteps = 4;

template <class Step>
double seconds_of(Step& step) {
  const auto start = std::chrono::steady_clock::now();
  step().item();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

using reprise::detail::median;

void compare(const examples::RunOptions& options, std::int64_t hidden, std::int64_t steps) {
  const examples::Group& group = options.group;
  const Device device = options.start();
  RunoffTrainer alone(hidden, device);
  RunoffTrainer together(hidden, device, group);
  auto own_step = compile([&] { return alone.step(); });
  auto shared_step = compile([&] { return together.step(); });

  std::vector<double> own_seconds;
  std::vector<double> shared_seconds;
  std::int64_t bytes = 0;
  for (std::int64_t i = -kWarmupSteps; i < steps; ++i) {
    const double own = options.leads() ? seconds_of(own_step) : 0;
    group.barrier();
    const std::int64_t before = group.bytes_exchanged();
    const double shared = seconds_of(shared_step);
    bytes = group.bytes_exchanged() - before;
    if (i < 0) continue;
    own_seconds.push_back(own);
    shared_seconds.push_back(shared);
  }
  if (!options.leads()) return;
  const double one = RunoffTrainer::kWindows / median(own_seconds);
  const double all = group.size() * (RunoffTrainer::kWindows / median(shared_seconds));
  fmt::print("lstm/h{}: 1 rank {:.0f} samples/s, {} ranks {:.0f}: {:.2f} times; {} bytes a step\n",
             hidden, one, group.size(), all, all / one, bytes);
}

}  // namespace

int main(int argc, char** argv) {
  examples::CommandLine flags("bench_ranks", "Times a step on all of mpirun's ranks, and on one.");
  examples::RunOptions options{.threads = 1};
  std::int64_t hidden = 128;
  std::int64_t steps = 21;
  flags.add("--threads", options.threads, 0, 1024, "CPU threads of each rank");
  flags.add_choice("--device", options.device, "auto|cpu|cuda", "auto takes GPUs if there are any");
  flags.add("--hidden", hidden, 1, 1 << 16, "The LSTM's width");
  flags.add("--steps", steps, 1, 1 << 20, "Timed steps of each kind");
  return run_job(flags, options, argc, argv, [&] { compare(options, hidden, steps); });
}
