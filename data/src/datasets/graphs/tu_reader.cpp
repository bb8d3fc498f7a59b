// Streams a set in the TU Dortmund format, by reading its files side by side.
#include <algorithm>
#include <map>

#include "datasets/graphs/tables.h"
#include "datasets/graphs/tu_files.h"
#include "reprise/core/creation.h"
#include "reprise/data/graph_dataset.h"

namespace reprise::data {

class TuReader::Impl {
 public:
  Impl(const detail::TuFiles& files, const std::vector<std::string>& names)
      : indicator_(files.require("graph_indicator"), {.header = false}),
        edges_(detail::open_table(files.require("A"), {.header = false})),
        has_node_(indicator_.next()),
        has_edge_(edges_.next()) {
    for (const std::string& name : names) {
      place_of_.emplace(name, place_of_.size());
      attribute_count_ += name.starts_with("attribute") ? 1 : 0;
    }
    if (!has_node_)
      detail::fail("{}: the file has no nodes.", files.require("graph_indicator").string());
    if (attribute_count_ > 0)
      attributes_.emplace(files.require("node_attributes"), CsvOptions{.header = false});
    if (attribute_count_ < names.size())
      labels_.emplace(files.require("node_labels"), CsvOptions{.header = false});
  }

  std::optional<UnlabeledGraph> next() {
    if (!has_node_) {
      if (has_edge_)
        edges_.fail(
            fmt::format("the edge is not among the {} nodes of the graph indicator.", nodes_));
      for (std::optional<CsvReader>* file : {&attributes_, &labels_}) {
        if (*file && (*file)->next())
          (*file)->fail(fmt::format("the set has only {} nodes.", nodes_));
      }
      return std::nullopt;
    }
    UnlabeledGraph graph;
    const std::int64_t first = nodes_ + 1, id = ++graphs_;
    if (indicator_.integer(0) != id) {
      indicator_.fail(
          fmt::format("expected a node of graph {}. List the nodes graph by graph, from 1.", id));
    }
    std::vector<float> x;
    for (; has_node_ && indicator_.integer(0) == id; has_node_ = indicator_.next())
      add_node(x, graph.problem);
    graph.x = tensor(x, {nodes_ + 1 - first, std::max<std::size_t>(place_of_.size(), 1)});
    const detail::TuEdges edges(read_edges(first));
    graph.edge_index = tensor(edges.ends, {2, edges.size()});
    return graph;
  }

 private:
  void add_node(std::vector<float>& x, std::string& problem) {
    ++nodes_;
    if (place_of_.empty()) return x.push_back(1);
    const auto row = x.insert(x.end(), place_of_.size(), 0);
    for (std::optional<CsvReader>* file : {&attributes_, &labels_}) {
      if (!*file || (*file)->next()) continue;
      indicator_.fail("the files of the nodes' attributes or labels end before this node.");
    }
    if (attributes_ && attributes_->columns() != attribute_count_) {
      attributes_->fail(fmt::format("expected {} attributes, found {}.", attribute_count_,
                                    attributes_->columns()));
    }
    for (std::size_t i = 0; attributes_ && i < attribute_count_; ++i)
      row[static_cast<std::ptrdiff_t>(i)] = detail::read_float(*attributes_, i);
    for (std::size_t i = 0; labels_ && i < detail::filled_fields(*labels_); ++i) {
      const std::string name = fmt::format("label {} = {}", i + 1, labels_->integer(i));
      if (const auto place = place_of_.find(name); place != place_of_.end()) {
        row[place->second] = 1;
      } else {
        problem = fmt::format("node {} has {}, which the model has not seen", nodes_, name);
      }
    }
  }

  /// Those of the nodes from `first` to the latest.
  detail::TuMembers read_edges(std::int64_t first) {
    detail::TuMembers graph;
    for (; has_edge_; has_edge_ = edges_.next()) {
      if (detail::filled_fields(edges_) != 2) edges_.fail("expected two node numbers.");
      const std::int64_t source = edges_.integer(0), target = edges_.integer(1);
      if (std::min(source, target) > nodes_) break;
      if (std::min(source, target) < first || std::max(source, target) > nodes_) {
        edges_.fail(
            fmt::format("the edge is not within graph {}, of the nodes {} to {}. Sort the edges by "
                        "their first node.",
                        graphs_, first, nodes_));
      }
      graph.edges.push_back(std::ssize(graph.edges));
      graph.sources.push_back(source - first);
      graph.targets.push_back(target - first);
    }
    return graph;
  }

  CsvReader indicator_, edges_;
  std::optional<CsvReader> attributes_, labels_;
  bool has_node_, has_edge_;  // Whether those two readers stand on a row that is yet to be used.
  std::map<std::string, std::ptrdiff_t> place_of_;
  std::size_t attribute_count_ = 0;
  std::int64_t graphs_ = 0, nodes_ = 0;
};

TuReader::TuReader(const std::filesystem::path& path, const std::vector<std::string>& feature_names)
    : impl_(std::make_unique<Impl>(detail::TuFiles(path), feature_names)) {}
TuReader::TuReader(TuReader&&) noexcept = default;
TuReader& TuReader::operator=(TuReader&&) noexcept = default;
TuReader::~TuReader() = default;

std::optional<UnlabeledGraph> TuReader::next() { return impl_->next(); }

}  // namespace reprise::data
