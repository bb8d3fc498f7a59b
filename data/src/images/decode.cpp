#include "images/decode.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>
#include <string_view>

#include "io/input_file.h"
#include "reprise/core/creation.h"

// Private to this file, so that a program may have its own copy.
#define STB_IMAGE_STATIC
#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#endif
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition) static_cast<void>(0)
// Before version 2.28 it would decode with a table that the file never gave, and so never set.
#define STBI_MALLOC(bytes) std::calloc(1, bytes)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#ifdef __aarch64__
#define STBI_NEON
#endif
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

namespace reprise::detail {
namespace {

constexpr std::int64_t kMostPixels = std::int64_t{1} << 27;
constexpr std::string_view kPngSignature = "\x89PNG";

std::size_t byte_at(std::string_view bytes, std::size_t at) {
  return at < bytes.size() ? static_cast<unsigned char>(bytes[at]) : 0;
}

/// A segment holds tables, each of an id, 16 counts, and as many values as those add up to.
bool has_oversized_table(std::string_view bytes, std::size_t at, std::size_t end) {
  constexpr std::size_t kCounts = 16, kMostValues = 256;
  while (at < end) {
    std::size_t values = 0;
    for (std::size_t i = 1; i <= kCounts; ++i) values += byte_at(bytes, at + i);
    if (values > kMostValues) return true;
    at += 1 + kCounts + values;
  }
  return false;
}

enum class Damage : std::uint8_t { none, cut_short, oversized_table };

/// The decoder would fill in what a JPEG lacks, and before version 2.28 write past the end of a
/// Huffman table. Segments are passed over whole, since a thumbnail has markers of its own.
Damage find_jpeg_damage(std::string_view bytes) {
  if (!bytes.starts_with('\xFF')) return Damage::none;
  constexpr std::size_t kTables = 0xC4, kFirstRestart = 0xD0, kEnd = 0xD9;
  for (std::size_t at = 0; (at = bytes.find('\xFF', at)) != std::string_view::npos;) {
    const std::size_t marker = byte_at(bytes, ++at);
    if (marker == kEnd) return Damage::none;
    const bool has_no_length =
        marker == 0 || marker == 0xFF || (marker >= kFirstRestart && marker < kEnd);
    if (has_no_length) continue;
    const std::size_t end = at + 1 + byte_at(bytes, at + 1) * 256 + byte_at(bytes, at + 2);
    if (marker == kTables && has_oversized_table(bytes, at + 3, end))
      return Damage::oversized_table;
    at = end;
  }
  return bytes.starts_with("\xFF\xD8") ? Damage::cut_short : Damage::none;
}

/// The decoder would take memory for as long a chunk as the file claims.
Damage find_png_damage(std::string_view bytes) {
  constexpr std::size_t kSignatureBytes = 8, kFrameBytes = 12;  // A length, a type and a checksum.
  for (std::size_t at = kSignatureBytes; at + 8 <= bytes.size();) {
    if (bytes.substr(at + 4).starts_with("IEND")) return Damage::none;
    std::size_t length = 0;
    for (std::size_t i = 0; i < 4; ++i) length = length * 256 + byte_at(bytes, at + i);
    at += kFrameBytes + length;
  }
  return Damage::cut_short;
}

/// Twice what the format can pack into a byte. A JPEG needs a bit for each block of 64 pixels, and
/// deflate makes at most 1,032 bytes of one.
std::int64_t most_pixels_per_byte(std::string_view bytes) {
  constexpr std::int64_t kInJpeg = 1024, kBitsInPng = 16'512;
  constexpr std::size_t kBitDepthAt = 24;
  if (!bytes.starts_with(kPngSignature)) return kInJpeg;
  return kBitsInPng /
         static_cast<std::int64_t>(std::max<std::size_t>(byte_at(bytes, kBitDepthAt), 1));
}

}  // namespace

Tensor decode_image(const std::filesystem::path& path, int channels) {
  InputFile file(path);
  std::error_code unknown;
  constexpr std::uintmax_t kMostBytes = std::numeric_limits<int>::max();
  if (std::filesystem::file_size(path, unknown) > kMostBytes) {
    fail("{}: an image must be a regular file of less than 2 GiB.", file.name());
  }
  const std::string bytes = file.read_all();
  const Damage damage =
      bytes.starts_with(kPngSignature) ? find_png_damage(bytes) : find_jpeg_damage(bytes);
  if (damage == Damage::oversized_table) {
    fail("{}: the JPEG has a damaged Huffman table. Copy it again, or remove it.", file.name());
  }
  if (damage == Damage::cut_short) {
    fail("{}: the image is cut short after {} bytes. Copy it again, or remove it.", file.name(),
         bytes.size());
  }
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto length = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(data, length, &width, &height, nullptr) == 0) {
    fail("{}: this is not a JPEG or PNG that can be read. Convert it, or remove it.", file.name());
  }
  const std::int64_t area = std::int64_t{width} * height;
  if (area > std::min(kMostPixels, most_pixels_per_byte(bytes) * length)) {
    fail("{}: it claims {} x {} pixels, more than its {} bytes can hold or the limit of {}.",
         file.name(), width, height, length, kMostPixels);
  }
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> interleaved(
      stbi_load_from_memory(data, length, &width, &height, nullptr, channels), stbi_image_free);
  if (interleaved == nullptr) {
    const char* reason = stbi_failure_reason();
    fail("{}: cannot decode the image: {}.", file.name(), reason != nullptr ? reason : "damaged");
  }
  Tensor image = empty({channels, height, width}, {.dtype = DType::uint8});
  std::uint8_t* to = image.span<std::uint8_t>().data();
  for (int channel = 0; channel < channels; ++channel) {
    const stbi_uc* from = interleaved.get() + channel;
    for (std::int64_t i = 0; i < area; ++i) *to++ = from[i * channels];
  }
  return image;
}

}  // namespace reprise::detail
