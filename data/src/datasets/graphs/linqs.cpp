// Reads a citation network in the LINQS format, such as cora.content and cora.cites.
#include <numeric>
#include <utility>
#include <vector>

#include "datasets/graphs/builders.h"
#include "datasets/graphs/tables.h"
#include "reprise/data/node_dataset.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/numbers.h"

namespace reprise::data {
namespace {

CsvReader open_without_header(const std::filesystem::path& path, CsvOptions options) {
  options.header = options.header.value_or(false);
  return detail::open_table(path, std::move(options));
}

/// Each row is a paper's id, its features and its class.
detail::NodeTable read_content(const std::filesystem::path& path, const CsvOptions& options) {
  CsvReader csv = open_without_header(path, options);
  if (!csv.next()) detail::fail("{}: the file has no papers.", path.string());
  const std::size_t fields = detail::filled_fields(csv);
  if (fields < 3) {
    csv.fail(fmt::format("expected a paper id, features and a class, found {} field{}.", fields,
                         fields == 1 ? "" : "s"));
  }
  if (fields < csv.columns() && detail::is_number(csv.text(fields - 1))) {
    csv.fail("the last field is empty. Give the paper a class, or remove the trailing separator.");
  }
  std::vector<std::size_t> features(fields - 2);
  std::iota(features.begin(), features.end(), 1);

  detail::NodeTable papers(path, {.id = 0, .label = fields - 1, .features = std::move(features)});
  do {
    if (const std::size_t found = detail::filled_fields(csv); found > fields) {
      csv.fail(fmt::format("expected {} fields as in the first row, found {}.", fields, found));
    }
    papers.add(csv);
  } while (csv.next());
  return papers;
}

std::vector<detail::Edge> read_cites(const std::filesystem::path& path,
                                     const detail::NodeTable& papers,
                                     const NodeDatasetOptions& options) {
  CsvReader csv = open_without_header(path, options.edge_csv);
  if (csv.columns() == 0) detail::fail("{}: the file has no citations.", path.string());
  std::vector<detail::Edge> edges;
  while (csv.next()) {
    if (const std::size_t found = detail::filled_fields(csv); found != 2) {
      csv.fail(fmt::format("expected two paper ids, found {}.", found));
    }
    if (const auto edge = read_edge(csv, {}, papers, options.skip_unknown_nodes)) {
      edges.push_back(*edge);
    }
  }
  return edges;
}

}  // namespace

NodeDataset read_linqs(const std::filesystem::path& content, const std::filesystem::path& cites,
                       const NodeDatasetOptions& options) {
  detail::NodeTable papers = read_content(content, options.node_csv);
  std::vector<detail::Edge> edges = read_cites(cites, papers, options);
  NodeDataset dataset = std::move(papers).build();
  dataset.name = content.stem().string();
  dataset.edge_index = citation_edge_index(std::move(edges));
  return dataset;
}

}  // namespace reprise::data
