// Training on the whole graph or on sampled batches, which keeps the weights that validate best.
#pragma once

#include <cstdint>
#include <vector>

#include "common/report.h"
#include "model.h"
#include "support/options.h"

namespace examples::gcn {

struct Accuracy {
  explicit Accuracy(const reprise::Tensor& three) {
    const std::vector<double> values = three.to_vector<double>();
    train = values[0];
    validation = values[1];
    test = values[2];
  }

  double train, validation, test;  ///< NaN for a part without nodes.
  REPRISE_FIELDS(train, validation, test)
};

struct Outcome {
  Accuracy accuracy;
  std::int64_t best_epoch = 0;
};

/// Leaves the model as it was in the first epoch with the best validation accuracy. Without
/// validation nodes, that is the last epoch. `description` is saved with the weights.
Outcome train(Gcn& model, const Task& task, const reprise::data::NodeDataset& dataset,
              const Options& options, const reprise::Metadata& description, Report& report);

/// `train`, on batches of sampled neighbourhoods. The task stays on the CPU.
Outcome train_sampled(Gcn& model, const Task& task, const reprise::data::NodeDataset& dataset,
                      const Options& options, const reprise::Metadata& description, Report& report);

}  // namespace examples::gcn
