// One image at a time, with the results of torchvision's functions of these names. An image is
// [..., channels, height, width], on any device.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "reprise/core/ops/interpolate.h"
#include "reprise/data/images.h"

namespace reprise::data {

/// A JPEG or PNG file as uint8 [channels, height, width]. See `ImageSet::pixels`.
Tensor read_image(const std::filesystem::path& path, const ImageReadOptions& options = {});

/// With antialiasing. Bytes are rounded, and may differ by 1 from torchvision's fixed-point
/// results.
Tensor resize(const Tensor& image, Size2d size, Interpolation mode = Interpolation::bilinear);
/// To the size whose shorter side has this length.
Tensor resize(const Tensor& image, std::int64_t short_side,
              Interpolation mode = Interpolation::bilinear);

/// What lies outside the image is 0.
Tensor crop(const Tensor& image, std::int64_t top, std::int64_t left, Size2d size);
Tensor center_crop(const Tensor& image, Size2d size);

/// (image - mean) / stddev in float32, with one number or one for each channel. Bytes are first
/// divided by 255.
Tensor normalize(const Tensor& image, const std::vector<float>& mean,
                 const std::vector<float>& stddev);

}  // namespace reprise::data
