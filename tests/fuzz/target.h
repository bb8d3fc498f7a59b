// What the fuzzer knows of a parser.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::fuzz {

/// The contents of a target's files, in their order.
using Contents = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// An input is cut into these files, which are written to a folder.
  std::vector<std::string> files;
  /// Takes the first file. It may throw reprise::Error, and nothing else.
  std::function<void(const std::filesystem::path& file)> read;
  /// Where the search starts. `read` must accept each.
  std::function<std::vector<Contents>()> seeds;
};

std::vector<Target> data_targets();
std::vector<Target> example_targets();
std::vector<Target> tensor_targets();

}  // namespace reprise::fuzz
