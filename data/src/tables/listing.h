// Folder listings in a fixed order, for the dataset readers.
#pragma once

#include <filesystem>
#include <vector>

namespace reprise::detail {

/// What a folder holds, sorted by name, without hidden entries. It throws if it cannot be listed.
struct Listing {
  explicit Listing(const std::filesystem::path& folder);

  std::vector<std::filesystem::path> files, folders;
};

}  // namespace reprise::detail
