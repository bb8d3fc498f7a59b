// Gathers the features of a batch's nodes.
#include "sampled_nodes.h"

namespace examples::gcn {

using namespace reprise;

graph::SampledBatch SampledNodes::batch(data::Indices indices) const {
  graph::SampledBatch sampled = sampler.batch(indices);
  if (const auto* dense = std::get_if<Tensor>(&features)) {
    sampled.x = index_select(*dense, 0, sampled.nodes);
    return sampled;
  }
  // Sparse rows would have another number of entries in each batch, and so another plan.
  const auto& sparse = std::get<SparseMatrix>(features);
  const auto offsets = sparse.row_offsets().span<const std::int32_t>();
  const auto columns = sparse.column_indices().span<const std::int32_t>();
  const auto values = sparse.values().span<const float>();
  sampled.x = zeros({sampled.nodes.numel(), sparse.shape()[1]});
  float* row = sampled.x.span<float>().data();
  for (const std::int64_t node : sampled.nodes.span<const std::int64_t>()) {
    for (std::int32_t entry = offsets[node]; entry < offsets[node + 1]; ++entry)
      row[columns[entry]] += values[entry];
    row += sparse.shape()[1];
  }
  return sampled;
}

}  // namespace examples::gcn
