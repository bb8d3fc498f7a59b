// Buffered reading of a text file in any encoding, in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "reprise/core/detail/input_file.h"
#include "tables/packed_file.h"

namespace reprise::detail {

/// A window that slides over a text file. What it holds is UTF-8, without a byte-order mark.
class TextBuffer {
 public:
  /// The window does not grow beyond this, whatever the file holds.
  static constexpr std::size_t kMaxBytes = std::size_t{16} << 20;

  /// `encoding` is a name that iconv knows, or empty for UTF-8. A byte-order mark overrides it.
  explicit TextBuffer(const std::filesystem::path& path, std::string encoding = {});

  const std::string& name() const { return file_.name(); }
  /// What has been read and not yet consumed.
  std::string_view text() const { return std::string_view(text_).substr(start_); }
  /// The line on which `text` starts.
  std::int64_t line() const { return line_; }
  /// Whether `text` reaches the end of the file.
  bool holds_end() const { return holds_end_; }

  /// Moves past some text, which stays valid until `extend` is called.
  void consume(std::size_t bytes, std::int64_t lines) {
    start_ += bytes;
    line_ += lines;
  }

  /// Reads on. False if the window is full.
  bool extend();

  /// The next line without its line end; nothing at the end of the file.
  std::optional<std::string_view> peek_line();
  void skip_line();

 private:
  void read_into(std::string& target, std::size_t bytes);
  void decode();

  InputFile file_;
  std::optional<PackedFile> packed_;  // Read in its place, if the file is gzipped.
  std::string encoding_;
  std::shared_ptr<void> converter_;  // iconv's, or null for UTF-8.
  std::string text_;
  std::string undecoded_;
  std::size_t start_ = 0;
  std::int64_t line_ = 1;
  bool holds_end_ = false;
};

}  // namespace reprise::detail
