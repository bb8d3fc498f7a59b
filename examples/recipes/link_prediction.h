// Link prediction: an edge's score is the product of its two nodes' embeddings.
#pragma once

#include <reprise/reprise.h>

namespace recipes {
using namespace reprise;

struct LinkModel {
  graph::GcnConv conv1{6, 8}, conv2{8, 4};
  REPRISE_FIELDS(conv1, conv2)

  // The logits of the edges that are given, and then of the pairs that are none.
  Tensor operator()(const graph::Graph& graph, const Tensor& x, const Tensor& edges,
                    const Tensor& others) const {
    const Tensor z = conv2(graph, relu(conv1(graph, x)));
    const Tensor pairs = cat({edges, others}, 1);
    return sum(index_select(z, 0, pairs[0]) * index_select(z, 0, pairs[1]), 1);
  }

  // For as many others as edges.
  static Tensor labels_for(const Tensor& edges) {
    return pad(ones(edges.size(1), {.device = edges.device()}), {0, edges.size(1)});
  }

  Tensor loss(const graph::Graph& graph, const Tensor& x, const Tensor& edges,
              const Tensor& others) const {
    return binary_cross_entropy_with_logits((*this)(graph, x, edges, others), labels_for(edges));
  }
};

// Returns the AUC on edges that were held out.
inline double train_links(const LinkModel& model, const Tensor& x, const Tensor& edge_index,
                          int epochs) {
  const graph::EdgeSplit split = graph::split_edges(edge_index);
  const graph::Graph graph(split.messages, x.size(0));
  nn::Adam adam(model, {.lr = 0.02});
  auto step = compile([&](const Tensor& others) {
    adam.update(backward(model.loss(graph, x, split.train, others)));
  });
  for (int epoch = 0; epoch < epochs; ++epoch) {
    step(graph::negative_sampling(split.messages, x.size(0), split.train.size(1)));
  }
  const NoGrad no_grad;
  const Tensor others = graph::negative_sampling(edge_index, x.size(0), split.test.size(1));
  return nn::roc_auc(model(graph, x, split.test, others), LinkModel::labels_for(split.test));
}

}  // namespace recipes
