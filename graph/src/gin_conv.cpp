// The sum aggregation of a graph isomorphism layer.
#include "reprise/graph/gin_conv.h"

#include "layer_support.h"
#include "reprise/core/creation.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/graph/message_passing.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

class BufferRefuser final : public FieldVisitor {
  void on_buffer(Buffer& /*buffer*/) override {
    fail(
        "GinConv: the batch is padded, and the network would count the padding in \"{}\". Use "
        "graph::Mlp, or a network that takes the number of valid rows as a second tensor.",
        path());
  }
};

}  // namespace

GinSum::GinSum(const graph::GinConvOptions& options) {
  if (options.train_eps) {
    learned_eps_ = Parameter(full(1, options.eps));
  } else {
    fixed_eps_ = Buffer(full(1, options.eps));
  }
}

Tensor GinSum::operator()(const graph::Graph& graph, const Tensor& x) const {
  check_rows("GinConv", x, graph.num_nodes(), "nodes");
  const Tensor eps = learned_eps_.defined() ? Tensor(learned_eps_) : Tensor(fixed_eps_);
  return graph::aggregate_neighbors(graph, x) + (1 + eps) * target_rows(graph, x);
}

void GinSum::visit_fields(FieldVisitor& visit) {
  visit("eps", learned_eps_);
  visit("eps", fixed_eps_);
}

void require_no_statistics(const graph::Graph& graph, ConstModelRef network) {
  if (!graph.valid_nodes().defined() || current_mode() == Mode::evaluation) return;
  BufferRefuser refuser;
  network.accept(refuser);
}

}  // namespace reprise::detail
