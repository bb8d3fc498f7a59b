// Embedding lookup: a learned vector for each integer id.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/core/parameter.h"
#include "reprise/kernels/fields.h"

namespace reprise {

struct EmbeddingOptions {
  /// This row gets no gradient. A negative index counts from the end.
  std::optional<std::int64_t> padding_idx = std::nullopt;
};

/// The rows of weight [rows, width] that the integers `ids` name, as a new last axis. The gradient
/// repeats bit for bit on every device. An id out of range throws, as any bad index does.
Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingOptions& options = {});

namespace nn {

/// A table of vectors. They start standard normal, and that of the padding at 0.
struct Embedding {
  Parameter weight;  ///< [num_embeddings, embedding_dim]
  EmbeddingOptions options;
  REPRISE_FIELDS(weight)

  Embedding() = default;
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
            const EmbeddingOptions& settings = {});

  Tensor operator()(const Tensor& ids) const;
};

}  // namespace nn
}  // namespace reprise
