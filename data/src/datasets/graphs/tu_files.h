// What the two readers of the TU Dortmund format share: a set's files, and a graph's edges.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reprise/kernels/detail/fail.h"
#include "tables/listing.h"
#include "tables/strings.h"

namespace reprise::detail {

/// The files of one set, found whatever their letter case.
class TuFiles {
 public:
  explicit TuFiles(const std::filesystem::path& path) {
    constexpr std::string_view kEdgesSuffix = "_a.txt";
    std::error_code error;
    const bool is_file = std::filesystem::is_regular_file(path, error);
    folder_ = is_file ? path.parent_path() : path;
    if (!is_file && std::filesystem::is_directory(path / "raw", error)) folder_ /= "raw";
    std::vector<std::string> sets;
    for (const std::filesystem::path& entry : Listing(folder_).files) {
      const std::string file = entry.filename().string();
      const std::string folded = lower_case(file);
      by_folded_name_[folded] = folder_ / file;
      if (!folded.ends_with(kEdgesSuffix)) continue;
      if (!is_file || file == path.filename()) sets.push_back(file);
    }
    if (sets.empty()) {
      fail("{}: expected a file NAME_A.txt of edges, or a folder that holds one.", path.string());
    }
    if (sets.size() > 1) {
      std::ranges::sort(sets);
      fail("{}: the folder holds several sets, {}. Name one of those files.", folder_.string(),
           excerpts(sets));
    }
    name_ = sets[0].substr(0, sets[0].size() - kEdgesSuffix.size());
  }

  const std::string& name() const { return name_; }

  std::optional<std::filesystem::path> find(std::string_view part) const {
    const auto found = by_folded_name_.find(lower_case(file_name(part)));
    return found == by_folded_name_.end() ? std::nullopt : std::optional(found->second);
  }

  std::filesystem::path require(std::string_view part) const {
    if (const std::optional<std::filesystem::path> path = find(part)) return *path;
    fail("{}: the set needs this file, which is not there.", (folder_ / file_name(part)).string());
  }

 private:
  std::string file_name(std::string_view part) const {
    return fmt::format("{}_{}.txt", name_, part);
  }

  std::filesystem::path folder_;
  std::string name_;
  std::map<std::string, std::filesystem::path> by_folded_name_;
};

/// One graph's rows of the files.
struct TuMembers {
  std::vector<std::int64_t> nodes, edges;
  std::vector<std::int64_t> sources, targets;  ///< Numbered within the graph.
};

/// A graph's edges as PyTorch Geometric keeps them: each once, and none from a node to itself.
struct TuEdges {
  explicit TuEdges(const TuMembers& graph) {
    std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> place_of;
    std::vector<std::int64_t> targets;
    for (std::size_t i = 0; i < graph.edges.size(); ++i) {
      if (graph.sources[i] == graph.targets[i]) continue;
      const auto [entry, is_new] =
          place_of.try_emplace({graph.sources[i], graph.targets[i]}, targets.size());
      rows.push_back(graph.edges[i]);
      places.push_back(entry->second);
      if (!is_new) continue;
      ends.push_back(graph.sources[i]);
      targets.push_back(graph.targets[i]);
    }
    ends.insert(ends.end(), targets.begin(), targets.end());
  }

  std::size_t size() const { return ends.size() / 2; }

  std::vector<std::int64_t> ends;  ///< The sources, then the targets.
  std::vector<std::int64_t> rows,
      places;  ///< Each row of the file that counts, and the edge that it is.
};

}  // namespace reprise::detail
