// The graph to train on without --data.
#pragma once

#include <cstdint>

#include "reprise/data/node_dataset.h"

namespace examples::gcn {

/// A made-up citation graph with Cora's proportions and no split. Papers mostly cite their own
/// field and lean towards its words, so both the edges and the features help. It is the same in
/// every run.
reprise::data::NodeDataset generate_citation_graph(std::int64_t nodes);

}  // namespace examples::gcn
