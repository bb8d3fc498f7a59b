// CUDA graphs: the DAG of work that stream capture records, and its executable form.
#pragma once

#include <emulator/emulator.h>

#include <cstddef>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "runtime/scheduler.h"

namespace reprise::emulator {

/// Nodes of a graph, by index.
using NodeSet = std::set<std::size_t>;

/// Captured work. Each stream that took part in the capture is a branch; the origin is branch 0.
struct Graph {
  struct Node {
    std::shared_ptr<const Work> work;  ///< Null for a node that records `event`.
    std::size_t branch;
    NodeSet dependencies;  ///< All have lower indices.
    cudaEvent_t event = nullptr;
  };

  int device = 0;
  std::size_t branch_count = 1;
  std::vector<Node> nodes = {};

  /// Whether every node is one of `last` or precedes one of them.
  bool all_lead_to(NodeSet last) const;
};

/// Replays a graph with a queue for each branch, so that races between branches are found.
class ExecutableGraph {
 public:
  ExecutableGraph(Graph graph, Scheduler& scheduler);

  /// The events that a launch records, each with its point.
  using Records = std::vector<std::pair<cudaEvent_t, VectorClock>>;

  Records launch(QueueId queue, Scheduler& scheduler);
  void retire_queues(Scheduler& scheduler) const;
  GraphOutline outline() const;

 private:
  Graph graph_;
  std::vector<QueueId> branches_;
  VectorClock previous_launch_;
};

}  // namespace reprise::emulator
