// Reading a file that may be gzipped, through zlib.
#pragma once

#include <zlib.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <system_error>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

class PackedFile {
 public:
  explicit PackedFile(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(name_.c_str(), "rb"), gzclose) {
    if (file_ == nullptr) {
      fail("{}: cannot open the file: {}.", name_, std::generic_category().message(errno));
    }
  }

  /// The most bytes that the file can unpack to.
  double most_bytes() const {
    constexpr double kBestCompression = 1032;
    std::error_code unknown;
    const auto stored = static_cast<double>(std::filesystem::file_size(name_, unknown));
    return gzdirect(file_.get()) != 0 ? stored : stored * kBestCompression;
  }

  /// Fills the buffer, unless the file ends first, and returns the number of bytes read.
  std::size_t read_some(void* buffer, std::size_t bytes) {
    const std::size_t count = gzfread(buffer, 1, bytes, file_.get());
    int status = Z_OK;
    const char* message = gzerror(file_.get(), &status);  // It starts with the file's name.
    if (status == Z_BUF_ERROR) fail("{}: the file is cut short. Copy it again.", name_);
    if (status != Z_OK) fail("{}. The file is damaged: copy it again.", message);
    return count;
  }

  /// Whether there were enough bytes to fill `buffer`.
  bool read(std::span<std::uint8_t> buffer) {
    return read_some(buffer.data(), buffer.size()) == buffer.size();
  }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

}  // namespace reprise::detail
