// Reading the bytes of a file, for every reader in the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

/// What errors call a file that has no path.
inline constexpr const char* kNameOfMemory = "<memory>";

/// Fills the buffer with a file's next bytes, or throws.
using ByteSource = std::function<void(std::span<char>)>;

struct ByteStream {
  ByteSource read;
  std::uint64_t size;
};

/// Failures throw, and reading past the end does so before any memory is taken. A pipe can be read
/// only with `read_some` and `read_all`.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  /// Reads a file's contents from memory, which must outlive this object.
  explicit InputFile(std::span<const std::byte> contents);

  const std::string& name() const { return name_; }
  std::uint64_t size() const;
  std::uint64_t position() const { return position_; }

  /// Fills `buffer`, unless the file ends first, and returns the number of bytes read.
  std::size_t read_some(std::span<char> buffer);
  /// The rest of the file.
  std::string read_all();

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
  std::optional<std::uint64_t> size_;    ///< A pipe has none.
  std::uint64_t position_ = 0;
};

/// Throws "file:line: message".
template <class... Args>
[[noreturn]] void fail_at(const std::string& file, std::int64_t line,
                          fmt::format_string<Args...> message, Args&&... args) {
  fail("{}:{}: {}", file, line, fmt::format(message, std::forward<Args>(args)...));
}

/// The number in up to eight bytes.
std::uint64_t little_endian(std::string_view bytes);
/// The lowest `count` bytes of a number.
std::string little_endian(std::uint64_t value, std::size_t count);

}  // namespace reprise::detail
