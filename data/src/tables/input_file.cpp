#include "tables/input_file.h"

#include <cerrno>
#include <system_error>

namespace reprise::detail {

InputFile::InputFile(const std::filesystem::path& path) : name_(path.string()) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    fail("{}: expected a file, found a folder.", name_);
  }
  stream_.open(path, std::ios::binary);
  if (!stream_) {
    fail("{}: cannot open the file: {}.", name_, std::generic_category().message(errno));
  }
}

std::size_t InputFile::read(std::span<char> buffer) {
  stream_.read(buffer.data(), std::ssize(buffer));
  if (stream_.bad()) {
    fail("{}: cannot read the file: {}.", name_, std::generic_category().message(errno));
  }
  return static_cast<std::size_t>(stream_.gcount());
}

std::string InputFile::read_all() {
  constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
  std::string bytes;
  while (!stream_.eof()) {
    const std::size_t held = bytes.size();
    bytes.resize(held + kBlockBytes);
    bytes.resize(held + read(std::span(bytes).subspan(held)));
  }
  return bytes;
}

}  // namespace reprise::detail
