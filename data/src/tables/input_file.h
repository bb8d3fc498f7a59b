#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

/// A file that is read once, from start to end, so a pipe will do. Failures throw.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  /// Fills `buffer`, unless the file ends first, and returns the number of bytes read.
  std::size_t read(std::span<char> buffer);
  std::string read_all();

 private:
  std::string name_;
  std::ifstream stream_;
};

/// Throws "file:line: message".
template <class... Args>
[[noreturn]] void fail_at(const std::string& file, std::int64_t line,
                          fmt::format_string<Args...> message, Args&&... args) {
  fail("{}:{}: {}", file, line, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace reprise::detail
