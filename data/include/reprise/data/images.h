// Image classification datasets: reading their files, and augmenting the images for a Loader.
//
//   const data::ImageSplits cifar = data::read_images("cifar-10-batches-bin");
//   data::ImageDataset train(cifar.train, {.crop = data::Crop::random, .padding = 4});
//   data::Loader loader(train, {.batch_size = 64, .shuffle = true});
//   for (const auto& [images, labels] : loader) step(images, labels);
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "reprise/core/ops/interpolate.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/fields.h"
#include "reprise/kernels/size2d.h"

namespace reprise::data {

/// Images of bytes, each with a class. Copies share the images.
class ImageSet {
 public:
  /// No images.
  ImageSet() = default;
  /// In memory: uint8 [N, C, H, W] or [N, H, W], and integers [N].
  ImageSet(const Tensor& pixels, const Tensor& labels);
  /// JPEG and PNG files, each decoded whenever it is asked for, to 1 (grey) or 3 (RGB) channels.
  ImageSet(std::vector<std::filesystem::path> files, const Tensor& labels, int channels = 3);

  std::int64_t size() const { return labels_.numel(); }
  bool empty() const { return size() == 0; }
  std::int64_t channels() const { return channels_; }
  /// int64 [N], on the CPU.
  const Tensor& labels() const { return labels_; }
  /// uint8 [C, H, W], on the CPU. Files may differ in size. A 16-bit PNG gives float32, also from 0
  /// to 255, so that it keeps all its levels.
  Tensor pixels(std::int64_t index) const;
  /// For messages: the image's file, or else "image 7".
  std::string describe(std::int64_t index) const;

 private:
  Tensor pixels_, labels_;
  std::shared_ptr<const std::vector<std::filesystem::path>> files_;
  std::int64_t channels_ = 0;
};

struct ImageSplits {
  std::string name;
  ImageSet train, test;  ///< Files that say nothing of a split are all for training.
  std::vector<std::string> class_names;
};

struct ImageReadOptions {
  /// The channels to which JPEGs and PNGs are decoded: 3 for RGB, or 1 for grey.
  int channels = 3;
};

/// Recognises and reads IDX files (gzipped or not), CIFAR-10's binary release, LEAF's FEMNIST, or a
/// folder of JPEGs and PNGs for each class. `path` is the folder, or one of the files.
ImageSplits read_images(const std::filesystem::path& path, const ImageReadOptions& options = {});

/// How an image comes to have the size that was asked for.
enum class Crop : std::uint8_t {
  none,    ///< The whole image is stretched.
  center,  ///< The middle is cut out.
  random,  ///< A random part is cut out.
  /// A random part is stretched: 8 to 100 % of the area, 3/4 to 4/3 as wide as it is high.
  random_resized,
};

/// Resizing is antialiased. Whatever a crop takes from outside the image is black.
struct ImageOptions {
  /// The size of the result. 0 stands for the size of the first image, which without a crop all
  /// must have.
  Size2d size = 0;
  Crop crop = Crop::none;
  /// Before a centre or random crop, resizes the image so that its shorter side has this length.
  std::int64_t short_side = 0;
  /// How far a random crop may reach beyond each edge.
  std::int64_t padding = 0;
  /// Swaps left and right in half of the samples.
  bool mirror = false;
  /// A byte becomes (byte / 255 - mean) / stddev. One number, or one for each channel.
  std::vector<float> mean = {0}, stddev = {1};
  /// Bilinear, or bicubic with the results kept within the range of a byte.
  Interpolation interpolation = Interpolation::bilinear;
};

/// float32 [N, C, H, W] and int64 [N]. A single sample lacks the first axis.
struct ImageBatch {
  Tensor images, labels;
  REPRISE_FIELDS(images, labels)
};

/// A dataset for a Loader, whose workers decode and transform. Its random choices come from the
/// thread's generator, which a loader seeds for each sample.
class ImageDataset {
 public:
  explicit ImageDataset(ImageSet images, ImageOptions options = {});

  std::int64_t size() const { return images_.size(); }
  /// [C, H, W] of every sample.
  Shape image_shape() const {
    return {images_.channels(), options_.size.height, options_.size.width};
  }
  ImageBatch operator[](std::int64_t index) const;

 private:
  ImageSet images_;
  ImageOptions options_;
  bool expects_one_size_ = false;
};

}  // namespace reprise::data
