// A trained model's classes and embeddings for the nodes of a graph.
#pragma once

#include "common/report.h"
#include "options.h"

namespace examples::gcn {

/// Reports each class of the test nodes. --predictions gets those nodes, and the ones without a
/// label.
void report_test_nodes(const Gcn& model, const Task& task,
                       const reprise::data::NodeDataset& dataset, const Options& options,
                       Report& report);

/// Writes --predictions for every node, and --embeddings. `classes` are the model's.
void predict_all_nodes(const Gcn& model, const reprise::data::NodeDataset& dataset,
                       const Names& classes, const Options& options, Report& report);

void write_embeddings(const Gcn& model, const reprise::data::NodeDataset& dataset,
                      const Options& options, reprise::Device device);

}  // namespace examples::gcn
