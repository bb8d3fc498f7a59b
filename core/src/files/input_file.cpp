#include "files/binary_file.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

BinaryFile::BinaryFile(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  if (error) fail("{}: cannot open the file: {}.", name_, error.message());
  stream_.open(path, std::ios::binary);
  if (!stream_) {
    fail("{}: cannot open the file: {}.", name_, std::generic_category().message(errno));
  }
}

BinaryFile::BinaryFile(std::span<const std::byte> contents)
    : name_(kNameOfMemory), contents_(contents), size_(contents.size()) {}

void BinaryFile::require(std::uint64_t from, std::uint64_t count) const {
  if (from <= size_ && count <= size_ - from) return;
  fail("{}: the file is cut short or damaged: it has {} bytes, and needs {} from byte {} on.",
       name_, size_, count, from);
}

void BinaryFile::seek(std::uint64_t position) {
  require(position, 0);
  position_ = position;
  if (stream_.is_open()) stream_.seekg(static_cast<std::streamoff>(position));
}

void BinaryFile::skip(std::uint64_t count) {
  require(position_, count);
  seek(position_ + count);
}

void BinaryFile::read(std::span<char> buffer) {
  require(position_, buffer.size());
  if (!stream_.is_open()) {
    std::ranges::copy(contents_.subspan(position_, buffer.size()),
                      std::as_writable_bytes(buffer).begin());
  } else if (!stream_.read(buffer.data(), std::ssize(buffer))) {
    fail("{}: cannot read the file at byte {}.", name_, position_);
  }
  position_ += buffer.size();
}

std::string BinaryFile::read(std::uint64_t count) {
  require(position_, count);
  std::string bytes(count, '\0');
  read(std::span(bytes));
  return bytes;
}

std::string BinaryFile::peek(std::uint64_t count) {
  const std::uint64_t start = position_;
  std::string bytes = read(std::min(count, size_ - start));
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
