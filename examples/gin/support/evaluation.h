// A model's accuracy on a set of graphs.
#pragma once

#include <cstdint>
#include <vector>

#include "../model.h"
#include "options.h"

namespace examples::gin {

using Samples = std::vector<reprise::graph::GraphSample>;

/// Makes this rank's batches once, since the same graphs are scored after every epoch.
class Evaluator {
 public:
  Evaluator(const Samples& samples, const Options& options, reprise::Device device);

  /// Over all ranks' graphs. NaN if there are none.
  double accuracy(const Gin& model) const;

 private:
  Group group_;
  std::int64_t graphs_;
  std::vector<reprise::graph::GraphBatch> batches_;
};

}  // namespace examples::gin
