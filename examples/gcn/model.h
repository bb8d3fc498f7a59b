// Kipf and Welling's graph convolutional network, as PyTorch Geometric's example trains it.
#pragma once

#include <reprise/reprise.h>

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

namespace examples::gcn {

using Features = std::variant<reprise::Tensor, reprise::SparseMatrix>;

enum class Conv : std::uint8_t { gcn, sage, gat };
using Layer =
    std::variant<reprise::graph::GcnConv, reprise::graph::SageConv, reprise::graph::GatConv>;

struct ModelOptions {
  std::vector<std::int64_t> widths;  ///< The features, each hidden layer's width, the classes.
  double input_dropout = 0.5;
  double hidden_dropout = 0.5;
  reprise::SparseAlgorithm algorithm = reprise::SparseAlgorithm::csr;  ///< For Conv::gcn.
  Conv conv = Conv::gcn;
  std::int64_t heads = 1;  ///< For Conv::gat. The heads share each hidden layer's width.
};

class Gcn {
 public:
  explicit Gcn(const ModelOptions& options);

  /// The logits of the last graph's targets. There is one graph for all layers, or one for each.
  reprise::Tensor operator()(std::span<const reprise::graph::Graph> graphs,
                             const Features& features) const;

  /// What the last layer reads: the nodes' embeddings.
  Features embed(std::span<const reprise::graph::Graph> graphs, const Features& features) const;

  int depth() const { return static_cast<int>(convs_.size()); }
  const Layer& first_layer() const { return convs_.front(); }
  /// The layers are "conv1", "conv2" and so on, so that PyTorch's weights load.
  void visit_fields(reprise::FieldVisitor& visit);

 private:
  std::vector<Layer> convs_;
  double input_dropout_, hidden_dropout_;
};

/// One graph whose nodes are to be classified.
struct Task {
  reprise::graph::Graph graph;
  Features features;
  reprise::Tensor labels;
  reprise::Tensor train, validation, test;  ///< Node numbers.
  REPRISE_FIELDS(graph, features, labels, train, validation, test)
};

/// What a training step reads.
struct Batch {
  std::vector<reprise::graph::Graph> graphs;
  Features features;
  reprise::Tensor labels;
  reprise::Tensor rows;  ///< The rows of the logits that count; undefined if all do.
  REPRISE_FIELDS(graphs, features, labels, rows)
};

/// The whole graph, as PyTorch Geometric's example trains on it.
Batch whole_graph(const Task& task);

/// Where few nodes are labelled, only those within `depth` hops of one: the loss depends on no
/// other, so it and its gradients are the whole graph's.
Batch training_batch(const Task& task, int depth);

/// Adam, with weight decay on the first layer alone.
reprise::nn::Adam make_optimizer(const Gcn& model, double lr, double weight_decay);

/// Forward, backward and update. Returns the loss.
reprise::Tensor train_step(const Gcn& model, reprise::nn::Adam& adam, const Batch& batch);

/// The accuracy on the training, validation and test nodes, as a vector of three.
reprise::Tensor evaluate(const Gcn& model, const Task& task);

}  // namespace examples::gcn
