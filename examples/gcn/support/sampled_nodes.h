// A neighbour sampler whose batches carry dense features, whichever form the graph's have.
#pragma once

#include "../model.h"

namespace examples::gcn {

struct SampledNodes {
  reprise::graph::NeighborSampler sampler;
  Features features;

  std::int64_t size() const { return sampler.size(); }
  reprise::graph::SampledBatch batch(reprise::data::Indices indices) const;
};

}  // namespace examples::gcn
