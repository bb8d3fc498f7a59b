// From what a reader returns to what the model trains on.
#pragma once

#include <cstdint>

#include "../model.h"
#include "common/command_line.h"
#include "common/csv_flags.h"
#include "common/fingerprint.h"
#include "common/saved_model.h"
#include "reprise/data/node_dataset.h"

namespace examples::gcn {

/// The flags that say how to read a user's own files.
struct FileFlags {
  reprise::data::NodeDatasetOptions files;
  CsvFlags csv;

  void add_to(CommandLine& flags);
};

/// The columns of a CSV file that became the features.
Names columns_of(const reprise::data::NodeDataset& dataset);

/// Reads a graph with the `columns` that a model knows, in that order. None are a new model's.
reprise::data::NodeDataset read_as_trained(const std::string& path, const FileFlags& flags,
                                           const Names& columns);

void add_to_fingerprint(const Task& task, const reprise::data::NodeDataset& dataset,
                        Fingerprint& data);

std::int64_t feature_count(const Features& features);

/// Whether the features look like word counts: sparse, and none negative.
bool is_bag_of_words(const Features& features);

/// Divides each row by its sum, where that is above 1.
Features normalize_rows(const Features& features);

/// Whether the files say which nodes to train on.
bool has_split(const reprise::data::NodeDataset& dataset);

/// A data set without a split gets a random one that is the same in every run: of each class's
/// labelled nodes, a tenth train, a fifth validate and the rest test. A task that is sampled
/// from has no `graph`.
Task make_task(const reprise::data::NodeDataset& dataset, bool is_sampled = false);

}  // namespace examples::gcn
