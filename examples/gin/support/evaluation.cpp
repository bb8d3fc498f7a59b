// Runs the model over batches of graphs, with the work of scoring shared among the ranks.
#include "evaluation.h"

#include <optional>
#include <utility>

#include "common/embedding_file.h"

namespace examples::gin {

using namespace reprise;

namespace {

void add_embeddings(const Gin& model, const graph::GraphBatch& batch, std::span<const Row> rows,
                    std::int64_t& nodes_before, EmbeddingFile& file) {
  const NoGrad no_grad;
  const EvalMode evaluating;
  const Tensor h = model.embed(batch);
  const std::vector<float> values = h.to_vector();
  const auto offsets = batch.offsets.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::int64_t node = offsets[i]; node < offsets[i + 1]; ++node) {
      file.add(fmt::format("{},{}", rows[i].id, ++nodes_before),
               std::span(values).subspan(node * h.size(1), h.size(1)));
    }
  }
}

}  // namespace

Evaluator::Evaluator(const Part& part, const Options& options, Device device, Group group)
    : options_(options), group_(std::move(group)) {
  const auto loading =
      own_part(options.loader.options_for(device), std::ssize(part.samples), group_);
  for (graph::GraphBatch& batch : data::Loader(part.samples, graph::Collate{}, loading)) {
    batches_.push_back(std::move(batch));
  }
  for (std::size_t i = group_.rank(); i < part.rows.size(); i += group_.size())
    rows_.push_back(part.rows[i]);
}

void Evaluator::classify(const Gin& model, Classification& result) const {
  auto answer = compile_answers<graph::GraphBatch>(model, options_.run);
  std::span rest(rows_);
  for (const graph::GraphBatch& batch : batches_) {
    result.add(rest.first(batch.size()), answer(batch));
    rest = rest.subspan(batch.size());
  }
  result.add_other_ranks(group_);
}

double Evaluator::accuracy(const Gin& model) const {
  Classification result{Names(options_.model.classes)};
  classify(model, result);
  return result.accuracy();
}

void predict_set(const Gin& model, const std::string& path, const std::string& predictions,
                 const Features& features, const Names& classes, const Options& options,
                 Report& report) {
  data::TuReader reader(path, features.names);
  Classification result(classes, predictions, "graph");
  std::optional<EmbeddingFile> embeddings;
  if (!options.run.embeddings.empty())
    embeddings.emplace(options.run.embeddings, "graph,node", options.model.hidden);
  auto answer = compile_answers<graph::GraphBatch>(model, options.run);
  const Profiler profiler;
  for (std::int64_t graphs = 0, nodes = 0;;) {
    Part part;
    for (std::optional<data::UnlabeledGraph> one;
         std::ssize(part.rows) < options.loader.batch_size && (one = reader.next());) {
      part.samples.push_back({.x = one->x, .edge_index = one->edge_index});
      part.rows.push_back({.id = std::to_string(++graphs), .problem = one->problem});
    }
    if (part.rows.empty()) break;
    graph::GraphBatch batch = graph::Collate{}(part.samples);
    batch.x = features.apply(batch.x);
    nn::move_to(batch, report.device);
    result.add(part.rows, answer(batch));
    if (embeddings) add_embeddings(model, batch, part.rows, nodes, *embeddings);
    options.run.group.report_progress();
  }
  result.finish(report);
  if (embeddings) embeddings->finish();
  report.adopt(profiler, answer.stats());
}

}  // namespace examples::gin
