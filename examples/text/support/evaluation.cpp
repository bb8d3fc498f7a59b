// Runs the compiled classifier over a corpus, or over a file a part at a time.
#include "evaluation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <string>

#include "common/progress_bar.h"

namespace examples::text {

using namespace reprise;

void evaluate(const Classifier& classifier, const Corpus& corpus,
              const data::LoaderOptions& loading, const RunOptions& run, const Group& group,
              Classification& result) {
  auto answer = compile_answers<Batch>(classifier.network, run);
  data::Loader loader(corpus, own_part(loading, corpus.size(), group));
  ProgressBar bar("testing, batch", loader.size());
  for (std::int64_t done = 0; const CountedBatch& batch : loader) {
    result.add(batch.rows, answer(batch.tensors));
    bar.update(++done, [] { return std::string(); });
  }
  result.add_other_ranks(group);
}

void predict_file(const Classifier& classifier, const Options& options,
                  const std::vector<std::string>& columns, Report& report) {
  const FileFlags& file = options.train_file;
  const bool names_columns =
      options.run.only_predicts() && options.run.flags->has("--text-columns");
  data::TextReader reader(
      options.run.predict_on,
      {.text_columns = names_columns ? file.text_columns : std::vector<std::string>(),
       .preferred_columns = columns,
       .id_column = file.id_column,
       .csv = file.csv.options()});
  fmt::print("predicting: {}; texts from {}\n", options.run.predict_on,
             reader.text_columns().empty()
                 ? "its lines"
                 : fmt::format("column {}", fmt::join(reader.text_columns(), " and ")));
  Classification result(classifier.classes.names, options.run.predictions, reader.id_column());
  auto answer = compile_answers<Batch>(classifier.network, options.run);
  const Profiler profiler;
  while (true) {
    data::LabeledText texts;
    std::vector<Row> rows;
    for (std::optional<data::TextRow> row;
         std::ssize(rows) < options.loader.batch_size && (row = reader.next());) {
      rows.push_back({.id = row->id, .problem = row->text.empty() ? "the text is empty" : ""});
      texts.texts.push_back(std::move(row->text));
    }
    if (rows.empty()) break;
    std::vector<std::int64_t> all(rows.size());
    std::iota(all.begin(), all.end(), 0);
    texts.labels.resize(rows.size());
    Batch batch = classifier.corpus_of(texts).batch(all).tensors;
    nn::move_to(batch, report.device);
    result.add(rows, answer(batch));
    options.run.group.report_progress();
  }
  result.finish(report);
  report.adopt(profiler, answer.stats());
}

}  // namespace examples::text
