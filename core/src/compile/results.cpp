// Detaches a step's results from a used-up autograd graph, and copies those older than the call.
#include "compile/results.h"

#include <algorithm>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/core/ops/copy.h"

namespace reprise::detail {
namespace {

bool is_spent(const Node& node) { return node.kind == Node::Kind::op && !node.gradient; }

/// Searches the youngest nodes first, as `backward` does, so that all edges to a node come off the
/// heap together. It stops at the nodes of earlier calls, whose chain may be long.
bool reaches_spent_node(const Node& root, Tick since) {
  if (is_spent(root)) return true;
  const auto is_older = [](const Node* a, const Node* b) { return a->tick < b->tick; };
  std::vector<const Node*> heap{&root};
  for (const Node* last = nullptr; !heap.empty();) {
    std::ranges::pop_heap(heap, is_older);
    const Node* node = heap.back();
    heap.pop_back();
    if (node == std::exchange(last, node)) continue;
    if (is_spent(*node)) return true;
    for (const Node::Edge& edge : node->inputs) {
      if (edge.node == nullptr || edge.node->is_leaf() || edge.node->tick < since) continue;
      heap.push_back(edge.node.get());
      std::ranges::push_heap(heap, is_older);
    }
  }
  return false;
}

}  // namespace

Tensor as_result(const Tensor& x, bool is_new, Tick start) {
  const Node* node = TensorAccess::node(x).get();
  const Tensor result = node != nullptr && reaches_spent_node(*node, start) ? x.detach() : x;
  return is_new ? result : clone(result);
}

}  // namespace reprise::detail
