// The graph isomorphism network of PyTorch Geometric's example, with its parameter names.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <cstdint>
#include <vector>

namespace examples::gin {

struct ModelOptions {
  std::int64_t features = 0, classes = 0;
  std::int64_t hidden = 32, layers = 5;
  double dropout = 0.5;
};

struct Gin {
  std::vector<reprise::graph::GinConv<>> convs;
  reprise::graph::Mlp mlp;
  REPRISE_FIELDS(convs, mlp)

  explicit Gin(const ModelOptions& options);

  /// What the last convolution makes of each node.
  reprise::Tensor embed(const reprise::graph::GraphBatch& batch) const;
  /// The logits of each graph.
  reprise::Tensor operator()(const reprise::graph::GraphBatch& batch) const;
};

/// Forward, backward and update. Returns the loss over all ranks' batches.
reprise::Tensor train_step(const Gin& model, reprise::nn::Adam& adam,
                           const reprise::graph::GraphBatch& batch,
                           const reprise::distributed::Group& group = {});

}  // namespace examples::gin
