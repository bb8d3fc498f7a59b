// Reads the Planetoid citation benchmarks: Cora, CiteSeer and PubMed.
// The Planetoid files hold the nodes in two blocks. `allx` and `ally` are nodes 0, 1, ...; row k of
// `tx` and `ty` is the node on line k of `test.index`. `x` and `y` repeat the training nodes.
#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "datasets/graphs/builders.h"
#include "datasets/graphs/numpy.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/input_file.h"
#include "reprise/core/detail/pickle.h"
#include "reprise/data/node_dataset.h"

namespace reprise::data {
namespace {

using detail::fail;
using detail::Pickle;
using detail::PickledMatrix;
using detail::PickleValue;

constexpr std::int64_t kValidationNodes = 500;
/// Nodes without a row take memory that no bytes in the files account for. CiteSeer has 15.
constexpr std::int64_t kMaxGaps = std::int64_t{1} << 20;
constexpr std::int64_t kMaxClasses = std::int64_t{1} << 20;
constexpr std::int64_t kNoRow = -1;

Pickle read_pickle(const std::string& file) { return {detail::InputFile(file).read_all(), file}; }

PickledMatrix read_matrix(const std::string& file) {
  const Pickle pickle = read_pickle(file);
  return to_matrix(pickle, pickle.root());
}

struct Block {
  std::int64_t rows() const { return features.rows(); }

  PickledMatrix features;
  std::vector<std::int64_t> labels = {};
  std::int64_t classes = 0;
};

/// Reads the files `stem` + "x" and `stem` + "y".
Block read_block(const std::string& stem) {
  Block block{read_matrix(stem + "x")};
  const PickledMatrix one_hot = read_matrix(stem + "y");
  if (one_hot.rows() != block.rows()) {
    fail("{0}y: there are {1} rows, but {2} in {0}x.", stem, one_hot.rows(), block.rows());
  }
  if (one_hot.width > kMaxClasses) {
    fail("{}y: {} classes are more than the limit of {}.", stem, one_hot.width, kMaxClasses);
  }
  block.classes = one_hot.width;
  for (std::int64_t row = 0; row < one_hot.rows(); ++row) {
    const std::int64_t first = one_hot.offsets[row];
    const std::int64_t count = one_hot.offsets[row + 1] - first;
    if (count > 1 || (count == 1 && one_hot.values[first] != 1)) {
      fail("{}y: row {} is not one-hot. A node has one class or none.", stem, row);
    }
    block.labels.push_back(count == 0 ? kUnlabeled : one_hot.columns[first]);
  }
  return block;
}

void check_same_widths(const Block& block, const std::string& stem, const Block& all) {
  if (block.features.width != all.features.width) {
    fail("{}x: there are {} columns, but {} in the allx file.", stem, block.features.width,
         all.features.width);
  }
  if (block.classes != all.classes) {
    fail("{}y: there are {} classes, but {} in the ally file.", stem, block.classes, all.classes);
  }
}

/// For each node from `first_node` on, its row in the test block, or kNoRow.
std::vector<std::int64_t> read_test_rows(const std::string& file, std::int64_t first_node,
                                         std::int64_t rows) {
  const std::int64_t limit = first_node + rows + kMaxGaps;
  std::vector<std::int64_t> row_of_node;
  std::int64_t row = 0;
  for (CsvReader csv(file, {.separator = ' ', .header = false}); csv.next(); ++row) {
    if (csv.columns() != 1) csv.fail("expected one node number on each line.");
    const std::int64_t node = csv.integer(0);
    if (node < first_node || node >= limit) {
      csv.fail(fmt::format("expected a test node from {} to {}, found {}.", first_node, limit - 1,
                           node));
    }
    const auto position = static_cast<std::size_t>(node - first_node);
    if (position >= row_of_node.size()) row_of_node.resize(position + 1, kNoRow);
    if (row_of_node[position] != kNoRow) csv.fail(fmt::format("node {} is listed twice.", node));
    row_of_node[position] = row;
  }
  if (row != rows) fail("{}: there are {} nodes, but {} rows in the tx file.", file, row, rows);
  return row_of_node;
}

std::vector<detail::Edge> read_edges(const std::string& file, std::int64_t nodes) {
  const Pickle pickle = read_pickle(file);
  const PickleValue& graph = pickle.root();
  const bool is_dict = graph.kind == PickleValue::Kind::dict || graph.is_object("defaultdict") ||
                       graph.is_object("OrderedDict");
  if (!is_dict || graph.items.size() % 2 != 0) {
    pickle.fail("expected a dict from each node to its neighbours.");
  }
  const auto to_node = [&](const PickleValue* value) {
    const std::int64_t node = to_integer(pickle, *value);
    if (node < 0 || node >= nodes) {
      pickle.fail("node {} is out of range: the other files describe {} nodes.", node, nodes);
    }
    return node;
  };

  std::vector<detail::Edge> edges;
  for (std::size_t i = 0; i < graph.items.size(); i += 2) {
    const std::int64_t source = to_node(graph.items[i]);
    const auto neighbours = pickle.sequence(graph.items[i + 1], 0, "a list of neighbours");
    // By referring to one list many times, a small file could ask for any amount of memory.
    if (edges.size() + neighbours.size() > pickle.size_in_bytes()) {
      pickle.fail("the graph has more edges than the file has bytes.");
    }
    for (const PickleValue* neighbour : neighbours) edges.push_back({source, to_node(neighbour)});
  }
  return edges;
}

std::vector<std::string> numbers_below(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

}  // namespace

NodeDataset read_planetoid(const std::filesystem::path& folder, const std::string& name) {
  const std::string stem = (folder / ("ind." + name + ".")).string();
  const Block all = read_block(stem + "all");
  const Block train = read_block(stem);
  const Block test = read_block(stem + "t");
  check_same_widths(train, stem, all);
  check_same_widths(test, stem + "t", all);
  if (train.rows() > all.rows()) {
    fail("{}x: there are {} rows, more than the {} in the allx file.", stem, train.rows(),
         all.rows());
  }

  detail::FeatureBuilder features(all.features.width);
  std::vector<std::int64_t> labels;
  const auto add_node = [&](const Block& block, std::int64_t row) {
    const PickledMatrix& x = block.features;
    if (row != kNoRow) {
      for (std::int64_t entry = x.offsets[row]; entry < x.offsets[row + 1]; ++entry) {
        features.add(x.columns[entry], x.values[entry]);
      }
    }
    features.end_row();
    labels.push_back(row == kNoRow ? kUnlabeled : block.labels[row]);
  };
  for (std::int64_t row = 0; row < all.rows(); ++row) add_node(all, row);
  std::vector<std::int64_t> test_nodes;
  for (const std::int64_t row : read_test_rows(stem + "test.index", all.rows(), test.rows())) {
    if (row != kNoRow) test_nodes.push_back(std::ssize(labels));
    add_node(test, row);
  }

  const std::int64_t nodes = std::ssize(labels);
  return {
      .name = name,
      .features = features.build(),
      .edge_index = citation_edge_index(read_edges(stem + "graph", nodes)),
      .edge_weight = {},
      .labels = tensor(labels),
      .class_names = numbers_below(all.classes),
      .node_ids = numbers_below(nodes),
      .train = arange(train.rows()),
      .validation = arange(train.rows(), std::min(train.rows() + kValidationNodes, all.rows())),
      .test = tensor(test_nodes),
  };
}

}  // namespace reprise::data
