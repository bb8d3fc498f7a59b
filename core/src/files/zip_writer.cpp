#include <zlib.h>

#include "files/zip.h"

namespace reprise::detail {
namespace {

constexpr std::uint64_t kVersion = 20;
constexpr std::uint64_t kUtf8Flag = 1 << 11;
constexpr std::uint64_t kFirstDate =
    0x21;  // 1 January 1980, so that equal tensors give equal files.
constexpr std::uint64_t kMostEntries = 0xFFFE, kMostNameBytes = 0xFFFF;
constexpr std::uint64_t kAlignment = 64;  // Of each entry's bytes, for a reader that maps them.
constexpr std::uint64_t kPaddingField = 0x4246;  // As PyTorch marks its own padding.

std::string zeros(std::size_t count) { return little_endian(0, count); }

}  // namespace

void ZipWriter::add(const std::string& name, std::initializer_list<std::string_view> parts) {
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
  for (const std::string_view part : parts) {
    if (part.empty()) continue;  // To zlib, a null pointer means "start again".
    size += part.size();
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  // The fields that the local header and the directory share.
  const std::string common = little_endian(kVersion, 2) + little_endian(kUtf8Flag, 2) + zeros(4) +
                             little_endian(kFirstDate, 2) + little_endian(checksum, 4) +
                             little_endian(size, 4) + little_endian(size, 4) +
                             little_endian(name.size(), 2);
  std::string header = std::string(kZipLocalHeader) + common;
  const std::uint64_t unpadded = position_ + header.size() + 2 + name.size() + 4;
  const std::uint64_t padding = (kAlignment - unpadded % kAlignment) % kAlignment;
  header += little_endian(4 + padding, 2) + name + little_endian(kPaddingField, 2) +
            little_endian(padding, 2) + zeros(padding);
  directory_ += std::string(kZipDirectoryHeader) + little_endian(kVersion, 2) + common + zeros(12) +
                little_endian(position_, 4) + name;

  position_ += header.size() + size;
  if (++entries_ > kMostEntries || position_ >= kZip64Mark || name.size() > kMostNameBytes) {
    file_.fail_with("this format is written up to 4 GiB and 65,000 tensors. Use safetensors");
  }
  file_.write(header);
  for (const std::string_view part : parts) file_.write(part);
}

void ZipWriter::commit() {
  file_.write(directory_);
  file_.write(std::string(kZipEnd) + zeros(4) + little_endian(entries_, 2) +
              little_endian(entries_, 2) + little_endian(directory_.size(), 4) +
              little_endian(position_, 4) + zeros(2));
  file_.commit();
}

}  // namespace reprise::detail
