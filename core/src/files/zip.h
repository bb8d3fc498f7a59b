// Zip archives, as far as PyTorch and NumPy use them. This is not libzip or miniz because each
// entry's bytes are written 64-byte aligned, as PyTorch's mmap loading needs.
//
// Each entry is a local header and its bytes. A central directory of the entries follows, and an
// end record that points to it. Zip64 adds wider fields for what 32 bits cannot hold.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "reprise/core/detail/input_file.h"
#include "reprise/core/detail/output_files.h"

namespace reprise::detail {

inline constexpr std::string_view kZipLocalHeader = "PK\3\4";
inline constexpr std::string_view kZipDirectoryHeader = "PK\1\2";
inline constexpr std::string_view kZipEnd = "PK\5\6";
inline constexpr std::string_view kZip64End = "PK\6\6";
inline constexpr std::string_view kZip64Locator = "PK\6\7";
/// The kind of extra field that holds the wider numbers.
inline constexpr std::uint64_t kZip64Field = 1;
/// In a 32-bit field, this value says that the number is in the zip64 field.
inline constexpr std::uint64_t kZip64Mark = 0xFFFFFFFF;

inline bool is_zip(std::string_view start) {
  return start.starts_with(kZipLocalHeader) || start.starts_with(kZipEnd);
}

class ZipReader {
 public:
  struct Entry {
    std::uint64_t method = 0, checksum = 0;
    std::uint64_t stored_size = 0, size = 0, offset = 0;
  };

  /// The file must outlive the reader.
  explicit ZipReader(InputFile& file);

  const std::string& file_name() const { return file_.name(); }
  const std::map<std::string, Entry>& entries() const { return entries_; }
  /// An entry's bytes, inflated. Reading the last byte checks them all against their checksum. Only
  /// the stream that was opened last may be read.
  ByteStream open(const std::string& name);
  std::string read(const std::string& name);

 private:
  class EntryReader;
  struct Directory {
    std::uint64_t entries;
    std::string bytes;
  };

  Directory read_directory();
  void add_entry(std::string_view& directory);
  /// Cuts `count` bytes off the front.
  std::string_view take(std::string_view& bytes, std::uint64_t count) const;
  [[noreturn]] void damaged(std::string_view cause) const;

  InputFile& file_;
  std::map<std::string, Entry> entries_;
};

/// Writes entries uncompressed.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  /// The entry holds the parts one after another.
  void add(const std::string& name, std::initializer_list<std::string_view> parts);
  void commit();

 private:
  Replacement file_;
  std::string directory_;
  std::uint64_t entries_ = 0, position_ = 0;
};

}  // namespace reprise::detail
