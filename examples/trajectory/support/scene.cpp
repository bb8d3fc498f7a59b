// Turns tracks into the target's frame, and collates scenes into batches.
#include "scene.h"

#include <cmath>
#include <vector>

namespace examples::trajectory {
namespace {

using namespace reprise;

class Frame {
 public:
  Frame(Point from, Point to) : Frame(std::atan2(to.y - from.y, to.x - from.x)) {}

  /// Appends the way from one point to another, along the frame's axes.
  void append(std::vector<float>& values, Point from, Point to) const {
    const double dx = to.x - from.x;
    const double dy = to.y - from.y;
    values.push_back(static_cast<float>(dx * cos_ + dy * sin_));
    values.push_back(static_cast<float>(dy * cos_ - dx * sin_));
  }

  Tensor to_city() const { return tensor({{cos_, sin_}, {-sin_, cos_}}); }

 private:
  explicit Frame(double heading) : cos_(std::cos(heading)), sin_(std::sin(heading)) {}

  double cos_, sin_;
};

}  // namespace

Scene make_scene(const Recording& recording) {
  const Track& target = recording.front();
  const Point origin = target.at[kNow];
  const Frame frame(target.at[kNow - 1], origin);
  std::vector<float> moves, centres, future;
  moves.reserve(recording.size() * kNow * 3);
  for (const Track& track : recording) {
    for (std::int64_t step = 0; step < kNow; ++step) {
      if (track.seen[step] && track.seen[step + 1]) {
        frame.append(moves, track.at[step], track.at[step + 1]);
        moves.push_back(1);
      } else {
        moves.insert(moves.end(), 3, 0);
      }
    }
    frame.append(centres, origin, track.at[kNow]);
  }
  for (const Point point : std::span(target.at).subspan(kPastSteps)) {
    future.insert(future.end(),
                  {static_cast<float>(point.x - origin.x), static_cast<float>(point.y - origin.y)});
  }
  const std::int64_t tracks = std::ssize(recording);
  return {.agents = {.x = tensor(moves, {tracks, kNow, 3}),
                     .edge_index = all_pairs(tracks),
                     .pos = tensor(centres, {tracks, 2}),
                     .y = tensor(future, {kFutureSteps, 2})},
          .to_city = frame.to_city()};
}

Tensor all_pairs(std::int64_t nodes) {
  const std::int64_t edges = nodes * (nodes - 1);
  Tensor edge_index = empty({2, edges}, {.dtype = DType::int32});
  const std::span<std::int32_t> ends = edge_index.span<std::int32_t>();
  std::int64_t edge = 0;
  for (std::int32_t target = 0; target < nodes; ++target) {
    for (std::int32_t source = 0; source < nodes; ++source) {
      if (source == target) continue;
      ends[edge] = source;
      ends[edges + edge++] = target;
    }
  }
  return edge_index;
}

Batch collate(std::span<const Scene> scenes) {
  std::vector<graph::GraphSample> agents;
  std::vector<Tensor> to_city;
  for (const Scene& scene : scenes) {
    if (!scene.defined()) continue;
    agents.push_back(scene.agents);
    to_city.push_back(scene.to_city);
  }
  if (agents.empty()) return {};
  // CgConv skips padding edges, so coarse buckets for them cost nothing and save plans.
  return {graph::Collate{.edge_buckets = 1}(agents), stack(to_city)};
}

}  // namespace examples::trajectory
