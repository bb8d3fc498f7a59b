// Reading, resizing, cropping and normalising one image, in ops.
#include "reprise/data/transforms.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "images/decode.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"

namespace reprise::data {
namespace {

void require_image(const char* op, const Tensor& image) {
  detail::require_defined(op, image, "the image");
  if (image.rank() < 3 || image.size(-1) * image.size(-2) == 0) {
    detail::fail("{}: the image is {}, but must be [..., channels, height, width], with pixels.",
                 op, image.shape());
  }
}

}  // namespace

Tensor read_image(const std::filesystem::path& path, const ImageReadOptions& options) {
  if (options.channels != 1 && options.channels != 3) {
    detail::fail("read_image: files are decoded to 1 or 3 channels, not {}.", options.channels);
  }
  return detail::decode_image(path, options.channels);
}

Tensor resize(const Tensor& image, Size2d size, Interpolation mode) {
  require_image("resize", image);
  const bool blends = mode != Interpolation::nearest && mode != Interpolation::nearest_exact;
  const Tensor planes = unsqueeze(flatten(blends ? image.to(DType::float32) : image, 0, -3), 0);
  Tensor resized =
      interpolate(planes, {.size = {size.height, size.width}, .mode = mode, .antialias = blends});
  if (!is_floating(image.dtype())) resized = round(resized);
  Shape shape = image.shape();
  shape[shape.size() - 2] = size.height;
  shape.back() = size.width;
  return reshape(resized.to(image.dtype()), shape);
}

Tensor resize(const Tensor& image, std::int64_t short_side, Interpolation mode) {
  require_image("resize", image);
  const std::int64_t shorter = std::min(image.size(-2), image.size(-1));
  return resize(
      image, {short_side * image.size(-2) / shorter, short_side * image.size(-1) / shorter}, mode);
}

Tensor crop(const Tensor& image, std::int64_t top, std::int64_t left, Size2d size) {
  require_image("crop", image);
  if (size.height < 1 || size.width < 1)
    detail::fail("crop: the size {} x {} has no pixels.", size.height, size.width);
  Tensor kept = image;
  Dims amounts;
  for (const auto& [dim, start, length] :
       {std::tuple{-1, left, size.width}, {-2, top, size.height}}) {
    kept = slice(kept, dim, std::max<std::int64_t>(start, 0),
                 std::max<std::int64_t>(start + length, 0));
    amounts.push_back(std::clamp<std::int64_t>(-start, 0, length));
    amounts.push_back(length - kept.size(dim) - amounts.back());
  }
  return std::ranges::max(amounts) > 0 ? pad(kept, amounts) : kept;
}

Tensor center_crop(const Tensor& image, Size2d size) {
  require_image("center_crop", image);
  const auto start = [](std::int64_t spare) -> std::int64_t {
    return spare < 0 ? spare / 2 : std::llrint(static_cast<double>(spare) / 2);
  };
  return crop(image, start(image.size(-2) - size.height), start(image.size(-1) - size.width), size);
}

Tensor normalize(const Tensor& image, const std::vector<float>& mean,
                 const std::vector<float>& stddev) {
  require_image("normalize", image);
  const float range = image.dtype() == DType::uint8 ? 255 : 1;
  const auto by_channel = [&](std::vector<float> numbers) {
    if ((numbers.size() != 1 && std::ssize(numbers) != image.size(-3)) ||
        std::ranges::count(stddev, 0) > 0) {
      detail::fail(
          "normalize: the image {} needs one mean and one stddev other than 0, or one for each "
          "channel.",
          image.shape());
    }
    for (float& number : numbers) number *= range;
    return tensor(numbers, {numbers.size(), 1, 1}, image.device());
  };
  return (image - by_channel(mean)) / by_channel(stddev);
}

}  // namespace reprise::data
