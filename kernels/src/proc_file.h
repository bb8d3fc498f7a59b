// The text files in which Linux describes itself.
#pragma once

#include <fstream>
#include <string>
#include <string_view>

namespace reprise::detail::system {

/// What follows `key` in a file of "key: value" or "key value" lines.
inline std::string value_of(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t start = line.find_first_not_of(" \t:", key.size());
    if (start != std::string::npos) return line.substr(start);
  }
  return {};
}

}  // namespace reprise::detail::system
