// Training on shuffled windows of a text.
#pragma once

#include "common/report.h"
#include "support/language_model.h"
#include "support/options.h"

namespace examples::gpt {

/// Prints a line for each epoch, and gives the report its timings and losses.
void train(LanguageModel& language, const reprise::Tensor& windows, const Options& options,
           Report& report);

/// The mean loss for a token. The ranks share the work.
double evaluate(const Gpt& model, const reprise::Tensor& windows, const Options& options);

}  // namespace examples::gpt
