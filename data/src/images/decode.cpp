// Decodes a JPEG or PNG file, and splits its interleaved pixels into grey or RGB planes.
#include "images/decode.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "reprise/core/creation.h"
#include "reprise/core/detail/input_file.h"

namespace reprise::detail {
namespace {

/// ITU-R 601 luma, rounded as in Pillow.
template <class T>
T luma(T red, T green, T blue) {
  const auto weighted = 19595 * red + 38470 * green + 7471 * blue;
  return static_cast<T>((weighted + (std::is_integral_v<T> ? 0x8000 : 0)) / 0x10000);
}

/// SSE2 has no byte shuffle, so the baseline's version of this loop is scalar.
template <class T>
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
void split_rgb(const T* __restrict from, T* __restrict red, T* __restrict green, T* __restrict blue,
               std::int64_t area) {
  for (std::int64_t i = 0; i < area; ++i) {
    red[i] = from[3 * i];
    green[i] = from[3 * i + 1];
    blue[i] = from[3 * i + 2];
  }
}

template <class T>
Tensor to_planes(const Tensor& interleaved, int channels) {
  const std::int64_t area = interleaved.size(0) * interleaved.size(1);
  Tensor image =
      empty({channels, interleaved.size(0), interleaved.size(1)}, {.dtype = dtype_of<T>});
  const T* __restrict from = interleaved.span<const T>().data();
  T* __restrict to = image.span<T>().data();
  if (interleaved.size(2) == 1) {
    for (int channel = 0; channel < channels; ++channel) to = std::copy_n(from, area, to);
  } else if (channels == 1) {
    for (std::int64_t i = 0; i < area; ++i, from += 3) to[i] = luma(from[0], from[1], from[2]);
  } else {
    split_rgb(from, to, to + area, to + 2 * area, area);
  }
  return image;
}

}  // namespace

void EncodedImage::check_size(std::int64_t width, std::int64_t height) const {
  constexpr std::int64_t kMostPixels = std::int64_t{1} << 27;
  constexpr std::int64_t kMostPixelsPerByte = 8'256;  // One-bit pixels at deflate's best ratio.
  if (width * height <= std::min(kMostPixels, kMostPixelsPerByte * std::ssize(bytes))) return;
  fail("{}: it claims {} x {} pixels, more than its {} bytes can hold or the limit of {}.", name,
       width, height, bytes.size(), kMostPixels);
}

void EncodedImage::fail_cut_short() const {
  fail("{}: the image is cut short after {} bytes. Copy it again, or remove it.", name,
       bytes.size());
}

void EncodedImage::fail_damaged(const char* cause) const {
  fail("{}: cannot decode the image: {}. Copy it again, or remove it.", name, cause);
}

Tensor decode_image(const std::filesystem::path& path, int channels) {
  InputFile file(path);
  std::error_code unknown;
  constexpr std::uintmax_t kMostBytes = std::numeric_limits<int>::max();
  if (std::filesystem::file_size(path, unknown) > kMostBytes) {
    fail("{}: an image must be a regular file of less than 2 GiB.", file.name());
  }
  const EncodedImage image{file.name(), file.read_all()};
  const bool is_jpeg = image.bytes.starts_with("\xFF\xD8");
  if (!is_jpeg && !image.bytes.starts_with("\x89PNG")) {
    fail("{}: this is not a JPEG or PNG. Convert it, or remove it.", file.name());
  }
#ifdef REPRISE_WITH_IMAGE_LIBRARIES
  const Tensor pixels = is_jpeg ? decode_jpeg(image, channels == 1) : decode_png(image);
#else
  const Tensor pixels;
  fail(
      "{}: this build of Reprise reads no JPEG or PNG. Install libjpeg-dev and libpng-dev, and "
      "configure it again.",
      file.name());
#endif
  return pixels.dtype() == DType::uint8 ? to_planes<std::uint8_t>(pixels, channels)
                                        : to_planes<float>(pixels, channels);
}

}  // namespace reprise::detail
