#include "images/decode.h"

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
#ifdef __aarch64__
#define STBI_NEON
#endif
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

namespace reprise::detail {
namespace {

constexpr std::int64_t kMostPixels = std::int64_t{1} << 27;
/// Twice what deflate can make of a PNG with one bit a pixel, which is denser than any JPEG.
constexpr std::int64_t kMostPixelsPerByte = 16'512;

/// The decoder would fill in what a JPEG lacks. A thumbnail has an end marker of its own, so the
/// search starts where the image's data do.
bool is_truncated_jpeg(std::string_view bytes) {
  if (!bytes.starts_with("\xFF\xD8")) return false;
  constexpr std::size_t kStartOfScan = 0xDA;
  const auto byte = [&](std::size_t at) -> std::size_t {
    return static_cast<unsigned char>(bytes[at]);
  };
  for (std::size_t at = 2; at + 4 <= bytes.size();) {
    if (byte(at) != 0xFF || byte(at + 1) == 0xFF) {  // Filler.
      ++at;
    } else if (byte(at + 1) == kStartOfScan) {
      return bytes.find("\xFF\xD9", at) == std::string_view::npos;
    } else {
      at += 2 + byte(at + 2) * 256 + byte(at + 3);
    }
  }
  return true;
}

bool is_truncated_png(std::string_view bytes) {
  return bytes.starts_with("\x89PNG") && bytes.rfind("IEND") == std::string_view::npos;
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
  if (is_truncated_jpeg(bytes) || is_truncated_png(bytes)) {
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
  if (area > std::min(kMostPixels, kMostPixelsPerByte * length)) {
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
