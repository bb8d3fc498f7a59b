// Training on packed batches of texts.
#pragma once

#include "common/report.h"
#include "support/classifier.h"
#include "support/corpus.h"
#include "support/options.h"
#include "support/speedometer.h"

namespace examples::text {

/// `test` is for the score after each epoch, if the options ask for one, and `validation` is for
/// --patience.
struct Corpora {
  Corpus train, validation, test;
};

void train(Classifier& classifier, const Corpora& corpora, const Options& options,
           Speedometer& speed, Report& report);

}  // namespace examples::text
