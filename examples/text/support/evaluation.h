// Classifying many texts: those of a test or a validation, and those of --predict-on.
#pragma once

#include "classifier.h"
#include "options.h"

namespace examples::text {

/// The ranks of `group` share the work, and each gets the whole result.
void evaluate(const Classifier& classifier, const Corpus& corpus,
              const reprise::data::LoaderOptions& loading, const RunOptions& run,
              const Group& group, Classification& result);

/// Streams the file of --predict-on. `columns` are those that the model was trained on.
void predict_file(const Classifier& classifier, const Options& options,
                  const std::vector<std::string>& columns, Report& report);

}  // namespace examples::text
