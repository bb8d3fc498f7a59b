// The features of a CSV file's nodes, from columns of numbers and of categories.
#pragma once

#include <span>

#include "datasets/tabular/column_reader.h"
#include "reprise/data/node_dataset.h"

namespace reprise::detail {

/// Reads all rows of `csv`, and fits an encoding to those columns as `NodeDatasetOptions::encode`
/// says.
data::TableEncoding fit_node_encoding(data::CsvReader csv, const std::filesystem::path& path,
                                      std::span<const std::size_t> columns,
                                      const data::NodeDatasetOptions& options);

}  // namespace reprise::detail
