// Writes uncompressed zip and zip64 archives, padding each header so that its entry is aligned.
#include <zlib.h>

#include <algorithm>

#include "files/zip.h"

namespace reprise::detail {
namespace {

constexpr std::uint64_t kVersion = 20, kZip64Version = 45;
constexpr std::uint64_t kUtf8Flag = 1 << 11;
/// 1 January 1980, so that equal tensors give equal files.
constexpr std::uint64_t kFirstDate = 0x21;
constexpr std::uint64_t kMostIn16Bits = 0xFFFF;
constexpr std::uint64_t kEntryAlignment =
    64;  // Of each entry's bytes, for a reader that maps them.
constexpr std::uint64_t kPaddingField = 0x4246;  // As PyTorch marks its own padding.

std::string zeros(std::size_t count) { return little_endian(0, count); }

/// A number in a 32-bit field, or the mark that it is in the zip64 one.
std::string narrow(std::uint64_t number) { return little_endian(std::min(number, kZip64Mark), 4); }

/// The extra field for those of the numbers that `narrow` marks.
std::string zip64_field(std::initializer_list<std::uint64_t> numbers) {
  std::string wide;
  for (const std::uint64_t number : numbers) {
    if (number >= kZip64Mark) wide += little_endian(number, 8);
  }
  return wide.empty() ? "" : little_endian(kZip64Field, 2) + little_endian(wide.size(), 2) + wide;
}

}  // namespace

void ZipWriter::add(const std::string& name, std::initializer_list<std::string_view> parts) {
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
  for (const std::string_view part : parts) {
    if (part.empty()) continue;  // To zlib, a null pointer means "start again".
    size += part.size();
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  if (name.size() > kMostIn16Bits) file_.fail_with("a tensor's name is too long. Use safetensors");
  const std::string local_wide = zip64_field({size, size});
  const std::string wide = zip64_field({size, size, position_});
  const std::string version = little_endian(wide.empty() ? kVersion : kZip64Version, 2);
  // The fields that the local header and the directory share.
  const std::string common = version + little_endian(kUtf8Flag, 2) + zeros(4) +
                             little_endian(kFirstDate, 2) + little_endian(checksum, 4) +
                             narrow(size) + narrow(size) + little_endian(name.size(), 2);
  std::string header = std::string(kZipLocalHeader) + common;
  const std::uint64_t unpadded =
      position_ + header.size() + 2 + name.size() + local_wide.size() + 4;
  const std::uint64_t padding = (kEntryAlignment - unpadded % kEntryAlignment) % kEntryAlignment;
  header += little_endian(local_wide.size() + 4 + padding, 2) + name + local_wide +
            little_endian(kPaddingField, 2) + little_endian(padding, 2) + zeros(padding);
  directory_ += std::string(kZipDirectoryHeader) + version + common +
                little_endian(wide.size(), 2) + zeros(10) + narrow(position_) + name + wide;

  position_ += header.size() + size;
  ++entries_;
  file_.write(header);
  for (const std::string_view part : parts) file_.write(part);
}

void ZipWriter::commit() {
  file_.write(directory_);
  const std::uint64_t end = position_ + directory_.size();
  if (entries_ >= kMostIn16Bits || end >= kZip64Mark) {
    const std::string record = little_endian(kZip64Version, 2) + little_endian(kZip64Version, 2) +
                               zeros(8) + little_endian(entries_, 8) + little_endian(entries_, 8) +
                               little_endian(directory_.size(), 8) + little_endian(position_, 8);
    file_.write(std::string(kZip64End) + little_endian(record.size(), 8) + record);
    file_.write(std::string(kZip64Locator) + zeros(4) + little_endian(end, 8) +
                little_endian(1, 4));
  }
  const std::string entries = little_endian(std::min(entries_, kMostIn16Bits), 2);
  file_.write(std::string(kZipEnd) + zeros(4) + entries + entries + narrow(directory_.size()) +
              narrow(position_) + zeros(2));
  file_.commit();
}

}  // namespace reprise::detail
