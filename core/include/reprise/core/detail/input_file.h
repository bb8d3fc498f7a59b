#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace reprise::detail {

/// What errors call a file that has no path.
inline constexpr const char* kNameOfMemory = "<memory>";

/// Fills the buffer with a file's next bytes, or throws.
using ByteSource = std::function<void(std::span<char>)>;

struct ByteStream {
  ByteSource read;
  std::uint64_t size;
};

/// A file that is read in any order. Reading past its end throws before any memory is taken.
class BinaryFile {
 public:
  explicit BinaryFile(const std::filesystem::path& path);
  /// Over the contents of a file, which must outlive it.
  explicit BinaryFile(std::span<const std::byte> contents);

  const std::string& name() const { return name_; }
  std::uint64_t size() const { return size_; }
  std::uint64_t position() const { return position_; }

  void seek(std::uint64_t position);
  void skip(std::uint64_t count);
  void read(std::span<char> buffer);
  std::string read(std::uint64_t count);
  /// Up to `count` bytes, without moving on.
  std::string peek(std::uint64_t count);

 private:
  void require(std::uint64_t from, std::uint64_t count) const;

  std::string name_;
  std::ifstream stream_;
  std::span<const std::byte> contents_;  ///< Read if the stream is not open.
  std::uint64_t size_ = 0, position_ = 0;
};

/// The number in up to eight bytes.
std::uint64_t little_endian(std::string_view bytes);
/// The lowest `count` bytes of a number.
std::string little_endian(std::uint64_t value, std::size_t count);

}  // namespace reprise::detail
