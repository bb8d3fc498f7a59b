// Training on mini-batches of whole graphs.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/report.h"
#include "model.h"
#include "support/evaluation.h"
#include "support/options.h"

namespace examples::gin {

struct Outcome {
  double accuracy = NAN, best_accuracy = NAN;  ///< Both are of the training graphs.
  std::int64_t best_epoch = 0;
  REPRISE_FIELDS(accuracy, best_accuracy, best_epoch)
};

struct Split {
  Part train, validation, test;  ///< The second is for --patience.
};

/// `description` is saved with the weights if the run is stopped.
Outcome train(Gin& model, const Split& split, const Options& options,
              const reprise::Metadata& description, Report& report);

}  // namespace examples::gin
