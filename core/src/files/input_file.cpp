// Bounds-checked reading from a file, a pipe or memory.
#include "reprise/core/detail/input_file.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

InputFile::InputFile(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    fail("{}: expected a file, found a folder.", name_);
  }
  if (const std::uintmax_t size = std::filesystem::file_size(path, error); !error) size_ = size;
  stream_.open(path, std::ios::binary);
  if (!stream_) {
    fail("{}: cannot open the file: {}.", name_, std::generic_category().message(errno));
  }
}

InputFile::InputFile(std::span<const std::byte> contents)
    : name_(kNameOfMemory), contents_(contents), size_(contents.size()) {}

std::uint64_t InputFile::size() const {
  if (!size_) fail("{}: this format cannot be read from a pipe. Copy it to a file.", name_);
  return *size_;
}

void InputFile::require(std::uint64_t from, std::uint64_t count) const {
  if (from <= size() && count <= size() - from) return;
  fail("{}: the file is cut short or damaged: it has {} bytes, and needs {} from byte {} on.",
       name_, size(), count, from);
}

std::size_t InputFile::read_some(std::span<char> buffer) {
  std::size_t count = 0;
  if (stream_.is_open()) {
    if (stream_.read(buffer.data(), std::ssize(buffer)).bad()) {
      fail("{}: cannot read the file: {}.", name_, std::generic_category().message(errno));
    }
    count = stream_.gcount();
  } else {
    count = std::min<std::size_t>(buffer.size(), contents_.size() - position_);
    std::ranges::copy(contents_.subspan(position_, count), std::as_writable_bytes(buffer).begin());
  }
  position_ += count;
  return count;
}

std::string InputFile::read_all() {
  constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
  std::string bytes;
  for (std::size_t count = kBlockBytes; count == kBlockBytes;) {
    const std::size_t held = bytes.size();
    bytes.resize(held + kBlockBytes);
    count = read_some(std::span(bytes).subspan(held));
    bytes.resize(held + count);
  }
  return bytes;
}

void InputFile::seek(std::uint64_t position) {
  require(position, 0);
  position_ = position;
  if (stream_.is_open()) stream_.seekg(static_cast<std::streamoff>(position));
}

void InputFile::skip(std::uint64_t count) {
  require(position_, count);
  seek(position_ + count);
}

void InputFile::read(std::span<char> buffer) {
  require(position_, buffer.size());
  if (read_some(buffer) < buffer.size())
    fail("{}: cannot read the file at byte {}.", name_, position_);
}

std::string InputFile::read(std::uint64_t count) {
  require(position_, count);
  std::string bytes(count, '\0');
  read(std::span(bytes));
  return bytes;
}

std::string InputFile::peek(std::uint64_t count) {
  const std::uint64_t start = position_;
  std::string bytes = read(std::min(count, size() - start));
  seek(start);
  return bytes;
}

std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) {
    value = value << 8 | static_cast<std::uint8_t>(bytes[i]);
  }
  return value;
}

std::string little_endian(std::uint64_t value, std::size_t count) {
  std::string bytes;
  for (; bytes.size() < count; value >>= 8) bytes.push_back(static_cast<char>(value));
  return bytes;
}

}  // namespace reprise::detail
