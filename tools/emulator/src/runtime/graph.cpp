// Launches a CUDA graph by submitting its nodes to the scheduler in topological order.
#include "runtime/graph.h"

#include <utility>

namespace reprise::emulator {

bool Graph::all_lead_to(NodeSet last) const {
  for (std::size_t node = nodes.size(); node-- > 0;) {
    if (!last.contains(node)) return false;
    last.insert(nodes[node].dependencies.begin(), nodes[node].dependencies.end());
  }
  return true;
}

ExecutableGraph::ExecutableGraph(Graph graph, Scheduler& scheduler)
    : graph_(std::move(graph)), branches_(graph_.branch_count) {
  for (QueueId& branch : branches_) branch = scheduler.add_queue(graph_.device);
}

void ExecutableGraph::launch(QueueId queue, Scheduler& scheduler) {
  // CUDA orders the launches of one executable graph, even on different streams.
  scheduler.wait(queue, previous_launch_);
  for (const QueueId branch : branches_) scheduler.wait(branch, scheduler.end_of(queue));

  std::vector<VectorClock> ends;
  ends.reserve(graph_.nodes.size());
  for (const Graph::Node& node : graph_.nodes) {
    const QueueId branch = branches_[node.branch];
    for (const std::size_t dependency : node.dependencies) scheduler.wait(branch, ends[dependency]);
    scheduler.submit(branch, node.work);
    ends.push_back(scheduler.end_of(branch));
  }

  for (const QueueId branch : branches_) scheduler.wait(queue, scheduler.end_of(branch));
  previous_launch_ = scheduler.end_of(queue);
}

void ExecutableGraph::retire_queues(Scheduler& scheduler) const {
  for (const QueueId branch : branches_) scheduler.retire_queue(branch);
}

}  // namespace reprise::emulator
