// Embedding lookup as a gather, with a deterministic gradient that sorts the ids.
#include "reprise/nn/embedding.h"

#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/row_gradient.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/sort.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/embedding.h"
#include "reprise/kernels/detail/indexing.h"

namespace reprise {
namespace {

using detail::fail;

constexpr const char* kEmbedding = "embedding";
/// With fewer rows in the table for each id, its whole gradient costs no more than the ids' rows.
constexpr std::int64_t kTableRowsForEach = 2;

/// The padding's row, or -1.
std::int64_t padding_row(const EmbeddingOptions& options, std::int64_t rows) {
  if (!options.padding_idx) return -1;
  const std::int64_t row = *options.padding_idx;
  if (row < -rows || row >= rows) {
    fail("{}: padding_idx is {}, but the table has {} rows.", kEmbedding, row, rows);
  }
  return row < 0 ? row + rows : row;
}

}  // namespace

Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingOptions& options) {
  detail::require_indices(kEmbedding, ids, "the ids");
  detail::require_floating(kEmbedding, weight, "the weight");
  if (weight.rank() != 2) {
    fail("{}: the weight is {}, but must be [rows, width].", kEmbedding, weight.shape());
  }
  const Shape table = weight.shape();
  const std::int64_t padding = padding_row(options, table[0]);
  const Tensor list = contiguous(reshape(ids, ids.numel()));
  Shape shape = ids.shape();
  shape.push_back(table[1]);
  const Tensor y = detail::allocate(kEmbedding, shape, weight.dtype(), weight.device());
  const Tensor rows = detail::fold(y, 0, ids.rank());
  launch(kEmbedding, detail::Gather{rows, detail::fold(contiguous(weight.detach()), 0, 1),
                                    detail::restride(list, rows.shape(), {0, 1, 0})});

  return with_differentiable_gradient(
      kEmbedding, detail::without_bf16(y), {weight},
      [list, table, padding](const Tensor& dy, InputGradients& dx) {
        if (is_grad_enabled()) {
          const Tensor terms = reshape(dy, {list.numel(), table[1]});
          dx[0] = scatter(where(unsqueeze(list == padding, 1), 0, terms), 0, list, table[0]);
          return;
        }
        // Sorting brings the terms of each row together, so no atomics are needed.
        const auto [sorted, places] = sort(list.to(DType::int64));
        const bool as_rows =
            detail::takes_rows(dx, 0) && kTableRowsForEach * list.numel() <= table[0];
        const Tensor dweight = detail::allocate(
            kEmbedding, {as_rows ? list.numel() : table[0], table[1]}, DType::float32, dy.device());
        const Tensor terms = contiguous(dy);
        const detail::EmbeddingGradient sums{dweight, terms, sorted, places, padding};
        if (as_rows) {
          launch(kEmbedding, detail::LookedUpGradient{sums});
          detail::set_rows(dx, 0, dweight, {sorted, table});
        } else {
          launch(kEmbedding, sums);
          dx[0] = dweight;
        }
      });
}

nn::Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
                         const EmbeddingOptions& settings)
    : options(settings) {
  if (num_embeddings < 0 || embedding_dim < 0) {
    fail("Embedding: the sizes {} and {} cannot be negative.", num_embeddings, embedding_dim);
  }
  const std::int64_t padding = padding_row(options, num_embeddings);
  weight = Parameter(randn({num_embeddings, embedding_dim}));
  if (padding >= 0) assign(weight.value()[padding], 0);
}

Tensor nn::Embedding::operator()(const Tensor& ids) const try {
  return embedding(ids, weight, options);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace reprise
