// Launches a CUDA graph by submitting its nodes to the scheduler in topological order.
#include "runtime/graph.h"

#include <algorithm>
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

ExecutableGraph::Records ExecutableGraph::launch(QueueId queue, Scheduler& scheduler) {
  // CUDA orders the launches of one executable graph, even on different streams.
  scheduler.wait(queue, previous_launch_);
  for (const QueueId branch : branches_) scheduler.wait(branch, scheduler.end_of(queue));

  Records records;
  std::vector<VectorClock> ends;
  ends.reserve(graph_.nodes.size());
  for (const Graph::Node& node : graph_.nodes) {
    const QueueId branch = branches_[node.branch];
    for (const std::size_t dependency : node.dependencies) scheduler.wait(branch, ends[dependency]);
    if (node.work != nullptr) scheduler.submit(branch, node.work);
    ends.push_back(scheduler.end_of(branch));
    if (node.event != nullptr) records.emplace_back(node.event, ends.back());
  }

  for (const QueueId branch : branches_) scheduler.wait(queue, scheduler.end_of(branch));
  previous_launch_ = scheduler.end_of(queue);
  return records;
}

GraphOutline ExecutableGraph::outline() const {
  GraphOutline outline;
  std::vector<std::size_t> depths;
  for (const Graph::Node& node : graph_.nodes) {
    std::size_t before = 0;
    for (const std::size_t earlier : node.dependencies) before = std::max(before, depths[earlier]);
    outline.longest_path = std::max(outline.longest_path, depths.emplace_back(before + 1));
    outline.nodes.emplace_back(node.work != nullptr ? node.work->name : "event");
  }
  return outline;
}

void ExecutableGraph::retire_queues(Scheduler& scheduler) const {
  for (const QueueId branch : branches_) scheduler.retire_queue(branch);
}

}  // namespace reprise::emulator
