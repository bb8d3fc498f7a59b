// Plain text files.
#pragma once

#include <filesystem>
#include <string>

namespace reprise::data {

struct TextOptions {
  /// A name that iconv knows, such as "windows-1252". Left out, the file is read as UTF-8. A
  /// byte-order mark overrides this option.
  std::string encoding = {};
};

/// A whole file, which may be gzipped, as UTF-8 with "\n" for each "\r\n".
std::string read_text(const std::filesystem::path& path, const TextOptions& options = {});

}  // namespace reprise::data
