// Finds the graphs in a folder by the names of their files.
#include <algorithm>
#include <compare>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "datasets/graphs/ogb.h"
#include "reprise/data/node_dataset.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/listing.h"
#include "tables/strings.h"

namespace reprise::data {
namespace {

namespace fs = std::filesystem;
using detail::fail;

constexpr std::string_view kExpected =
    "Expected the Planetoid files ind.NAME.*, a pair NAME.content and NAME.cites, or a pair "
    "nodes.csv and edges.csv.";

enum class Format : std::uint8_t { planetoid, linqs, csv };

/// What the files of one graph have in common.
struct GraphKey {
  Format format;
  std::string name;

  auto operator<=>(const GraphKey&) const = default;
};

struct Membership {
  GraphKey graph;
  bool holds_edges = false;
};

struct GraphFiles {
  std::vector<std::string>& like(const Membership& file) {
    return file.holds_edges ? edges : nodes;
  }

  std::vector<std::string> nodes, edges;
};

std::optional<Membership> as_planetoid(std::string_view file) {
  constexpr std::string_view kPrefix = "ind.";
  if (!file.starts_with(kPrefix)) return std::nullopt;
  file.remove_prefix(kPrefix.size());
  for (const std::string_view suffix :
       {".x", ".y", ".tx", ".ty", ".allx", ".ally", ".graph", ".test.index"}) {
    if (!file.ends_with(suffix)) continue;
    file.remove_suffix(suffix.size());
    return Membership{{Format::planetoid, std::string(file)}};
  }
  return std::nullopt;
}

/// "my_nodes.csv" belongs with "my_edges.csv": the names are alike but for that word.
std::optional<Membership> as_csv(const std::string& stem) {
  constexpr std::pair<std::string_view, bool> kWords[] = {{"nodes", false},    {"edges", true},
                                                          {"vertices", false}, {"links", true},
                                                          {"node", false},     {"edge", true}};
  // The last such word counts, or "knowledge_nodes" would be edges.
  std::optional<Membership> last;
  std::size_t last_position = 0;
  for (const auto& [word, holds_edges] : kWords) {
    const std::size_t position = stem.rfind(word);
    if (position == std::string::npos || (last && position <= last_position)) continue;
    last = {{Format::csv, std::string(stem).erase(position, word.size())}, holds_edges};
    last_position = position;
  }
  return last;
}

std::optional<Membership> classify(const fs::path& file) {
  const std::string name = file.filename().string();
  if (name.starts_with('.') || name.starts_with("~$")) return std::nullopt;  // Editors' files.
  if (auto membership = as_planetoid(name)) return membership;

  const std::string stem = detail::lower_case(file.stem().string());
  const std::string extension = detail::lower_case(file.extension().string());
  if (extension == ".content" || extension == ".cites") {
    return Membership{{Format::linqs, stem}, extension == ".cites"};
  }
  if (extension == ".csv" || extension == ".tsv" || extension == ".txt") return as_csv(stem);
  return std::nullopt;
}

std::map<GraphKey, GraphFiles> find_graphs(const fs::path& folder) {
  std::map<GraphKey, GraphFiles> graphs;
  for (const fs::path& file : detail::Listing(folder).files) {
    if (const std::optional<Membership> membership = classify(file)) {
      graphs[membership->graph].like(*membership).push_back(file.filename().string());
    }
  }
  return graphs;
}

const std::string& any_file(const GraphFiles& files) {
  return files.nodes.empty() ? files.edges.front() : files.nodes.front();
}

NodeDataset read(const fs::path& folder, const GraphKey& graph, const GraphFiles& files,
                 const NodeDatasetOptions& options) {
  if (graph.format == Format::planetoid) return read_planetoid(folder, graph.name);
  if (files.nodes.empty() || files.edges.empty()) {
    fail("{}: no file of {} lies beside it. {}", (folder / any_file(files)).string(),
         files.nodes.empty() ? "nodes" : "edges", kExpected);
  }
  for (const auto* names : {&files.nodes, &files.edges}) {
    if (names->size() == 1) continue;
    fail("{}: the files {} could serve alike. Keep one of them in the folder.", folder.string(),
         detail::excerpts(*names));
  }
  const auto reader = graph.format == Format::linqs ? read_linqs : read_graph_csv;
  return reader(folder / files.nodes[0], folder / files.edges[0], options);
}

NodeDataset read_folder(const fs::path& folder, const NodeDatasetOptions& options) {
  std::map<GraphKey, GraphFiles> graphs = find_graphs(folder);
  // A stray "node_notes.txt" is no rival to a whole graph.
  const auto is_half = [](const auto& entry) {
    const auto& [graph, files] = entry;
    return graph.format != Format::planetoid && (files.nodes.empty() || files.edges.empty());
  };
  if (!std::ranges::all_of(graphs, is_half)) std::erase_if(graphs, is_half);

  if (graphs.empty()) fail("{}: the folder holds no graph. {}", folder.string(), kExpected);
  if (graphs.size() > 1 && !is_half(*graphs.begin())) {
    std::vector<std::string> examples;
    examples.reserve(graphs.size());
    for (const auto& [graph, files] : graphs) examples.push_back(any_file(files));
    fail("{}: the folder holds {} graphs. Choose one by passing its file: {}.", folder.string(),
         graphs.size(), detail::excerpts(examples));
  }
  return read(folder, graphs.begin()->first, graphs.begin()->second, options);
}

}  // namespace

NodeDataset read_node_dataset(const fs::path& path, const NodeDatasetOptions& options) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail("{}: cannot open the file or folder: {}.", path.string(), error.message());
  if (fs::is_directory(status)) {
    if (detail::holds_ogb_files(path / "raw")) return read_ogb(path, options);
    if (detail::holds_ogb_files(path)) return read_ogb(path / "..", options);
    // PyTorch Geometric keeps what it downloads in "raw".
    const bool in_raw = fs::is_directory(path / "raw", error) && find_graphs(path).empty();
    return read_folder(in_raw ? path / "raw" : path, options);
  }

  const std::optional<Membership> membership = classify(path);
  if (!membership) fail("{}: the name is not that of a graph file. {}", path.string(), kExpected);
  GraphFiles files = find_graphs(path.parent_path())[membership->graph];
  files.like(*membership) = {path.filename().string()};
  return read(path.parent_path(), membership->graph, files, options);
}

}  // namespace reprise::data
