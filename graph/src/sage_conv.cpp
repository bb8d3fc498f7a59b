// GraphSAGE: aggregates the neighbours, and adds a projection of the node itself.
#include "reprise/graph/sage_conv.h"

#include "layer_support.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/graph/message_passing.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::graph {
namespace {

bool is_linear(Aggregate how) { return how == Aggregate::sum || how == Aggregate::mean; }

/// lin_l of the aggregate, from the neighbours' projections.
Tensor from_projected(const SageConv& conv, const Graph& graph, const Tensor& projected) {
  const Tensor y = aggregate_neighbors(graph, projected, conv.options.aggregate);
  return conv.lin_l.bias.defined() ? y + conv.lin_l.bias : y;
}

Tensor finish(const SageConv& conv, const Tensor& y) {
  if (!conv.options.normalize) return y;
  constexpr double kLeastSquare = 1e-24;  // PyTorch's least length is 1e-12.
  return y / sqrt(clamp_min(sum(square(y), 1, {.keepdim = true}), kLeastSquare));
}

}  // namespace

SageConv::SageConv(std::int64_t in_channels, std::int64_t out_channels,
                   const SageConvOptions& conv_options)
    : lin_l(in_channels, out_channels, {.bias = conv_options.bias}), options(conv_options) {
  lin_l.weight = detail::input_major(lin_l.weight.value());
  if (!options.root_weight) return;
  lin_r = nn::Linear(in_channels, out_channels, {.bias = false});
  lin_r.weight = detail::input_major(lin_r.weight.value());
}

Tensor SageConv::operator()(const Graph& graph, const Tensor& x) const try {
  const Shape weight = lin_l.weight.shape();
  detail::check_features("SageConv", graph, x.shape(), weight[1]);
  // A sum commutes with the projection, so it is taken on the narrower side.
  Tensor y = is_linear(options.aggregate) && weight[0] < weight[1]
                 ? from_projected(*this, graph, linear(x, lin_l.weight))
                 : lin_l(aggregate_neighbors(graph, x, options.aggregate));
  if (options.root_weight) y += lin_r(detail::target_rows(graph, x));
  return finish(*this, y);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

Tensor SageConv::operator()(const Graph& graph, const SparseMatrix& x) const try {
  detail::check_features("SageConv", graph, x.shape(), lin_l.weight.shape()[1]);
  if (!is_linear(options.aggregate)) {
    detail::fail("SageConv: a minimum or maximum needs dense features. Pass x.to_dense().");
  }
  Tensor y = from_projected(*this, graph, linear(x, lin_l.weight));
  if (options.root_weight) y += detail::target_rows(graph, linear(x, lin_r.weight));
  return finish(*this, y);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise::graph
