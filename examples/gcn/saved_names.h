// Weights that were trained on named columns keep those names, and the names of their classes.
#pragma once

#include <string>

#include "reprise/core/tensor_files.h"
#include "reprise/data/node_dataset.h"

namespace examples::gcn {

/// What to save beside the weights. It is empty if the data's columns have no names.
reprise::TensorMap names_of(const reprise::data::NodeDataset& dataset);

/// Reads a graph with its columns and classes in the order that `weights`, from `file`, were
/// trained on. It takes the names out of `weights`.
reprise::data::NodeDataset read_as_trained(const std::string& path,
                                           reprise::data::NodeDatasetOptions options,
                                           reprise::TensorMap& weights, const std::string& file);

}  // namespace examples::gcn
