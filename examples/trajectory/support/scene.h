// A scene as the model reads it: in a frame whose origin is the target's last position, and whose
// x axis is the target's last move.
#pragma once

#include <reprise/reprise.h>

#include <span>

#include "recording.h"

namespace examples::trajectory {

struct Scene {
  /// A node for each track, the target first, and an edge between any two. `x` is the past moves
  /// [tracks, 19, 3] as (dx, dy, 1), or zeros where an end was not seen. `pos` is the last
  /// positions. `y` is the target's future [30, 2], from the frame's origin but along the city's
  /// axes.
  reprise::graph::GraphSample agents;
  reprise::Tensor to_city;  ///< [2, 2]: turns a row from the frame's axes to the city's.
  REPRISE_FIELDS(agents, to_city)

  /// False for a scene that was damaged and is skipped.
  bool defined() const { return to_city.defined(); }
};

Scene make_scene(const Recording& recording);

/// Every ordered pair of distinct nodes.
reprise::Tensor all_pairs(std::int64_t nodes);

struct Batch {
  reprise::graph::GraphBatch agents;
  reprise::Tensor to_city;  ///< [scenes, 2, 2]
  REPRISE_FIELDS(agents, to_city)

  std::int64_t size() const { return to_city.defined() ? to_city.size(0) : 0; }
};

/// The batch leaves out the scenes that are skipped.
Batch collate(std::span<const Scene> scenes);

}  // namespace examples::trajectory
