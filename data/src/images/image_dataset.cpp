// Image augmentation as in torchvision: centre, random and random resized crops, horizontal flips
// and normalisation.
#include <algorithm>
#include <cmath>
#include <utility>

#include "images/resample.h"
#include "reprise/core/creation.h"
#include "reprise/core/random.h"
#include "reprise/data/images.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::data {
namespace {

using detail::fail;
using detail::Framing;

constexpr std::int64_t kLongestSide = 1 << 16;

// The constants of Crop::random_resized, which are torchvision's.
constexpr int kAttempts = 10;
constexpr double kLeastArea = 0.08;
constexpr double kWidestAspect = 4.0 / 3;

/// A sample's random numbers, drawn by one op.
class Chance {
 public:
  explicit Chance(bool is_needed) {
    if (is_needed) numbers_ = rand(2 * kAttempts + 3);
  }

  /// In [0, 1).
  double next() { return numbers_.span<const float>()[used_++]; }
  /// A random integer from a to b, which are both included and may come in either order.
  std::int64_t between(std::int64_t a, std::int64_t b) {
    return std::min(a, b) +
           static_cast<std::int64_t>(next() * static_cast<double>(std::abs(b - a) + 1));
  }

 private:
  Tensor numbers_;
  std::size_t used_ = 0;
};

struct Frame {
  Framing down, across;
};

Frame stretched(Size2d corner, Size2d part, Size2d size) {
  return {{corner.height, part.height, size.height, 0, size.height},
          {corner.width, part.width, size.width, 0, size.width}};
}

std::int64_t rounded(double length) { return std::max<std::int64_t>(std::llround(length), 1); }

Frame random_resized(Size2d image, Size2d size, Chance& chance) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = height * width * std::lerp(kLeastArea, 1.0, chance.next());
    const double aspect = std::pow(kWidestAspect, 2 * chance.next() - 1);
    const Size2d part{rounded(std::sqrt(area / aspect)), rounded(std::sqrt(area * aspect))};
    if (part.height > image.height || part.width > image.width) continue;
    const std::int64_t top = chance.between(0, image.height - part.height);
    return stretched({top, chance.between(0, image.width - part.width)}, part, size);
  }
  // A narrow image gives the largest part of its middle that has an allowed shape.
  const Size2d part{std::min(image.height, rounded(width * kWidestAspect)),
                    std::min(image.width, rounded(height * kWidestAspect))};
  return stretched({(image.height - part.height) / 2, (image.width - part.width) / 2}, part, size);
}

Frame cut(Size2d image, const ImageOptions& options, Chance& chance) {
  const std::int64_t shorter = std::min(image.height, image.width);
  const auto along = [&](std::int64_t length, std::int64_t kept) {
    const std::int64_t resized =
        options.short_side > 0 ? length * options.short_side / shorter : length;
    const std::int64_t slack = resized - kept;
    // A half goes to the even side, as in torchvision.
    const std::int64_t middle = slack < 0 ? slack / 2 : slack / 2 + (slack % 4 == 3 ? 1 : 0);
    const std::int64_t offset = options.crop == Crop::center
                                    ? middle
                                    : chance.between(-options.padding, slack + options.padding);
    return Framing{0, length, resized, offset, kept};
  };
  return {along(image.height, options.size.height), along(image.width, options.size.width)};
}

Frame frame_of(Size2d image, const ImageOptions& options, Chance& chance) {
  switch (options.crop) {
    case Crop::none: return stretched(0, image, options.size);
    case Crop::random_resized: return random_resized(image, options.size, chance);
    default: return cut(image, options, chance);
  }
}

void check_geometry(const ImageOptions& options) {
  const Size2d size = options.size;
  const auto [least, most] =
      std::minmax({size.height, size.width, options.short_side, options.padding});
  if (least < 0 || most > kLongestSide || (size.height == 0) != (size.width == 0)) {
    fail(
        "ImageDataset: the size {} x {}, short_side {} and padding {} must be from 1 to {}, or "
        "left at 0.",
        size.height, size.width, options.short_side, options.padding, kLongestSide);
  }
  if (options.interpolation != Interpolation::bilinear &&
      options.interpolation != Interpolation::bicubic) {
    fail("ImageDataset: the interpolation must be bilinear or bicubic.");
  }
  if (options.padding > 0 && options.crop != Crop::random) {
    fail("ImageDataset: padding has no effect unless crop is Crop::random.");
  }
  if (options.short_side > 0 && options.crop != Crop::random && options.crop != Crop::center) {
    fail("ImageDataset: short_side has no effect unless crop is Crop::center or Crop::random.");
  }
}

void give_each_channel(std::vector<float>& numbers, std::int64_t channels, const char* name) {
  if (numbers.size() == 1) numbers = std::vector(channels, numbers[0]);
  if (std::ssize(numbers) == channels) return;
  fail("ImageDataset: {} has {} numbers, but the images have {} channels.", name, numbers.size(),
       channels);
}

}  // namespace

ImageDataset::ImageDataset(ImageSet images, ImageOptions options)
    : images_(std::move(images)), options_(std::move(options)) {
  check_geometry(options_);
  for (const float stddev : options_.stddev) {
    if (!(stddev > 0)) fail("ImageDataset: stddev is {}, but must be positive.", stddev);
  }
  if (images_.empty()) return;
  give_each_channel(options_.mean, images_.channels(), "mean");
  give_each_channel(options_.stddev, images_.channels(), "stddev");
  if (options_.size == 0) {
    const Tensor first = images_.pixels(0);
    options_.size = {first.size(1), first.size(2)};
    expects_one_size_ = options_.crop == Crop::none;
  }
}

ImageBatch ImageDataset::operator[](std::int64_t index) const {
  const Tensor pixels = images_.pixels(index);
  const Size2d size{pixels.size(1), pixels.size(2)};
  if (expects_one_size_ && size != options_.size) {
    fail("{}: it is {} high and {} wide, but the first image is {} and {}. Set the option size.",
         images_.describe(index), size.height, size.width, options_.size.height,
         options_.size.width);
  }
  Chance chance(options_.mirror || options_.crop == Crop::random ||
                options_.crop == Crop::random_resized);
  const bool mirror = options_.mirror && chance.next() < 0.5;
  Frame frame = frame_of(size, options_, chance);
  frame.down.is_cubic = frame.across.is_cubic = options_.interpolation == Interpolation::bicubic;
  std::vector<float> gains = options_.stddev;
  std::vector<float> shifts = options_.mean;
  for (std::size_t channel = 0; channel < gains.size(); ++channel) {
    shifts[channel] /= -gains[channel];
    gains[channel] = 1 / (255 * gains[channel]);
  }
  return {detail::resample(pixels, frame.down, frame.across, mirror, gains, shifts),
          images_.labels()[index]};
}

}  // namespace reprise::data
