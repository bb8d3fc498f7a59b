// A transformer that classifies a text by its first token, on packed batches.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <cstdint>

namespace examples::text {

/// The tokens of all its texts in a row. Rows beyond the last offset only fill up a bucket.
struct Batch {
  reprise::Tensor ids, positions;  ///< [rows]
  reprise::Tensor offsets;         ///< [texts + 1]
  reprise::Tensor labels;          ///< [texts]
  REPRISE_FIELDS(ids, positions, offsets, labels)
};

/// The defaults are those of Burn's AG News example.
struct Architecture {
  std::int64_t vocabulary = 28'996;
  std::int64_t classes = 4;
  std::int64_t max_length = 256;
  std::int64_t width = 256;
  std::int64_t feedforward = 1024;
  std::int64_t heads = 8;
  std::int64_t layers = 4;
  bool quiet_softmax = false;
  double dropout = 0.1;
  double embedding_stddev = 1;
};

struct Model {
  reprise::nn::Embedding embedding_token, embedding_pos;
  reprise::nn::TransformerEncoder transformer;
  reprise::nn::Linear output;
  Architecture architecture;
  REPRISE_FIELDS(embedding_token, embedding_pos, transformer, output)

  explicit Model(const Architecture& sizes);

  /// The logits, [texts, classes].
  reprise::Tensor operator()(const Batch& batch) const;
};

reprise::nn::Adam make_optimizer(const Model& model, const reprise::nn::Schedule& lr);

struct StepOptions {
  double label_smoothing = 0;
  double max_gradient_norm = 0;  ///< 0 for no clipping.
  reprise::distributed::Group group = {};
};

/// Takes a step from a batch's logits. Returns the loss over all ranks' batches.
reprise::Tensor train_step(const reprise::Tensor& logits, const reprise::Tensor& labels,
                           reprise::nn::Optimizer& optimizer, const StepOptions& options = {});

}  // namespace examples::text
