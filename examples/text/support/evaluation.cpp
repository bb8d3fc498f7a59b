// Counts the texts that are classified rightly, and prints the accuracies.
#include "evaluation.h"

#include <fmt/format.h>

#include <cmath>
#include <string>

#include "common/progress_bar.h"

namespace examples::text {

using namespace reprise;

namespace {

void add_other_ranks(Score& score, const Group& group) {
  const std::vector<double> sums =
      group.all_reduce({static_cast<double>(score.right), static_cast<double>(score.texts)});
  score = {std::llround(sums[0]), std::llround(sums[1])};
}

}  // namespace

Scores evaluate(const Model& model, const Corpus& corpus, const data::LoaderOptions& loading,
                const Group& group) {
  const NoGrad no_grad;
  const EvalMode evaluating;
  Scores scores{.by_class = std::vector<Score>(model.architecture.classes)};
  data::Loader loader(corpus, own_part(loading, corpus.size(), group));
  ProgressBar bar("testing, batch", loader.size());
  for (std::int64_t done = 0; const CountedBatch& batch : loader) {
    const auto answers = argmax(model(batch.tensors), 1).to_vector<std::int64_t>();
    const auto labels = batch.tensors.labels.to_vector<std::int64_t>();
    for (std::size_t i = 0; i < labels.size(); ++i) {
      for (Score* score : {&scores.all, &scores.by_class[labels[i]]}) {
        score->right += answers[i] == labels[i] ? 1 : 0;
        ++score->texts;
      }
    }
    bar.update(++done, [] { return std::string(); });
  }
  add_other_ranks(scores.all, group);
  for (Score& score : scores.by_class) add_other_ranks(score, group);
  return scores;
}

void report_scores(const Scores& scores, const Classes& classes, Report& report) {
  fmt::print("test accuracy: {:.1f} % of {} texts\n", 100 * scores.all.accuracy(),
             scores.all.texts);
  report.metrics.emplace_back("test_accuracy", scores.all.accuracy());
  for (std::size_t i = 0; i < classes.names.size(); ++i) {
    const Score& score = scores.by_class[i];
    if (score.texts == 0) continue;
    fmt::print("  {:5.1f} % of {:<6} {}\n", 100 * score.accuracy(), score.texts, classes.names[i]);
    report.metric_groups.push_back(
        {"classes", classes.names[i], {{"accuracy", score.accuracy()}, {"texts", score.texts}}});
  }
}

}  // namespace examples::text
