// JPEG and PNG files as tensors, through libjpeg-turbo and libpng.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// A JPEG or PNG file, whatever its name, as [channels, height, width]. See `ImageSet::pixels`.
Tensor decode_image(const std::filesystem::path& path, int channels);

struct EncodedImage {
  std::string name, bytes;

  /// Throws if the header claims more pixels than the limit, or than the bytes can hold.
  void check_size(std::int64_t width, std::int64_t height) const;
  [[noreturn]] void fail_cut_short() const;
  [[noreturn]] void fail_damaged(const char* cause) const;
};

/// Both decoders give [height, width, 1 or 3]: uint8, or for 16-bit samples float32 from 0 to 255.
Tensor decode_jpeg(const EncodedImage& image, bool prefers_grey);
Tensor decode_png(const EncodedImage& image);

}  // namespace reprise::detail
