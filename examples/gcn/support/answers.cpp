// Runs the model over a whole graph or over samples, and writes a row for each node.
#include "answers.h"

#include <algorithm>

#include "common/classification.h"
#include "common/embedding_file.h"
#include "sampled_nodes.h"

namespace examples::gcn {
namespace {

using namespace reprise;

Batch all_of(const data::NodeDataset& dataset, Device device) {
  Batch batch{{graph::Graph(dataset.edge_index, dataset.labels.numel(), dataset.edge_weight)},
              dataset.features};
  nn::move_to(batch, device);
  return batch;
}

std::vector<Row> rows_of(const data::NodeDataset& dataset, std::span<const std::int64_t> nodes) {
  const auto labels = dataset.labels.span<const std::int64_t>();
  std::vector<Row> rows;
  for (const std::int64_t node : nodes) {
    rows.push_back({dataset.node_ids.empty() ? std::to_string(node) : dataset.node_ids[node],
                    labels[node],
                    dataset.problems.contains(node) ? dataset.problems.at(node) : ""});
  }
  return rows;
}

void classify_whole(const Gcn& model, const Batch& batch, const data::NodeDataset& dataset,
                    const std::vector<std::int64_t>& nodes, const Options& options, Device device,
                    Classification& result) {
  const Tensor chosen = tensor(nodes, device);
  const auto logits_of = [&](const Batch& all) {
    return index_select(model(all.graphs, all.features), 0, chosen);
  };
  result.add(rows_of(dataset, nodes), compile_answers<Batch>(logits_of, options.run)(batch));
}

/// With the samples that the accuracies are from.
void classify_sampled(const Gcn& model, const data::NodeDataset& dataset,
                      const std::vector<std::int64_t>& nodes, const Options& options, Device device,
                      Classification& result) {
  const graph::NeighborSampler sampler(dataset.edge_index, dataset.labels.numel(), tensor(nodes),
                                       options.fanouts(),
                                       {.y = dataset.labels, .edge_weight = dataset.edge_weight});
  const auto logits_of = [&](const graph::SampledBatch& batch) {
    return batch.of_targets(model(batch.layers, batch.x));
  };
  auto answer = compile_answers<graph::SampledBatch>(logits_of, options.run);
  data::LoaderOptions loading = options.loader.options_for(device);
  loading.seed = 0;
  std::span rest(nodes);
  for (const graph::SampledBatch& batch :
       data::Loader(SampledNodes{sampler, dataset.features}, loading)) {
    result.add(rows_of(dataset, rest.first(batch.size())), answer(batch));
    rest = rest.subspan(batch.size());
    options.run.group.report_progress();
  }
}

}  // namespace

void report_test_nodes(const Gcn& model, const Task& task, const data::NodeDataset& dataset,
                       const Options& options, Report& report) {
  auto nodes = task.test.to_vector<std::int64_t>();
  const std::string file = options.run.test_predictions();
  for (std::int64_t node = 0;
       const std::int64_t label : dataset.labels.span<const std::int64_t>()) {
    if (label < 0 && !file.empty()) nodes.push_back(node);
    ++node;
  }
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  Classification result(dataset.class_names, file, dataset.id_column, /*writes_labels=*/true);
  if (!nodes.empty()) {
    options.neighbors.empty()
        ? classify_whole(model, whole_graph(task), dataset, nodes, options, report.device, result)
        : classify_sampled(model, dataset, nodes, options, report.device, result);
  }
  result.report_classes(report, "nodes");
  result.finish(report);
}

void predict_all_nodes(const Gcn& model, const data::NodeDataset& dataset, const Names& classes,
                       const Options& options, Report& report) {
  const auto nodes = arange(dataset.labels.numel()).to_vector<std::int64_t>();
  assign(dataset.labels, data::kUnlabeled);
  Classification result(classes, options.run.predictions, dataset.id_column);
  options.neighbors.empty()
      ? classify_whole(model, all_of(dataset, report.device), dataset, nodes, options,
                       report.device, result)
      : classify_sampled(model, dataset, nodes, options, report.device, result);
  result.finish(report);
  write_embeddings(model, dataset, options, report.device);
}

void write_embeddings(const Gcn& model, const data::NodeDataset& dataset, const Options& options,
                      Device device) {
  if (options.run.embeddings.empty()) return;
  const NoGrad no_grad;
  const EvalMode evaluating;
  const Batch batch = all_of(dataset, device);
  const Tensor h =
      contiguous(std::get<Tensor>(model.embed(batch.graphs, batch.features)).to(Device::cpu()));
  EmbeddingFile file(options.run.embeddings, csv_field(dataset.id_column), h.size(1));
  for (std::int64_t node = 0; node < h.size(0); ++node) {
    file.add(csv_field(rows_of(dataset, {&node, 1})[0].id),
             h.span<const float>().subspan(node * h.size(1), h.size(1)));
  }
  file.finish();
}

}  // namespace examples::gcn
