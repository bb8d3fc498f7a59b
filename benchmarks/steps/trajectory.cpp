// The trajectory example's step in its first phase, on 32 scenes of 4 to 35 tracks.
#include <memory>
#include <vector>

#include "steps/steps.h"
#include "trajectory/model.h"

namespace bench {
namespace {

using namespace reprise;
using namespace examples::trajectory;

constexpr std::int64_t kScenes = 32;
constexpr std::int64_t kFewestTracks = 4;

Batch random_batch() {
  std::vector<Scene> scenes;
  for (const auto tracks : (kFewestTracks + randperm(kScenes)).to_vector<std::int64_t>()) {
    scenes.push_back({.agents = {.x = pad(randn({tracks, kNow, 2}), {0, 1}, 1),
                                 .edge_index = all_pairs(tracks),
                                 .pos = 20 * randn({tracks, 2}),
                                 .y = cumsum(randn({kFutureSteps, 2}), 0)},
                      .to_city = nn::init::orthogonal({2, 2})});
  }
  return collate(scenes);
}

struct TrajectoryTrainer {
  explicit TrajectoryTrainer(Device device) {
    nn::move_to(batch, device);
    nn::move_to(model, device);
  }

  Tensor step() { return train_step(model, adam, batch, Phase::first).loss; }

  Batch batch = random_batch();
  Model model;
  nn::Adam adam = make_optimizer(model);
};

}  // namespace

void add_trajectory_steps() {
  add_step("traj/crat", [](Device device) { return std::make_shared<TrajectoryTrainer>(device); });
}

}  // namespace bench
