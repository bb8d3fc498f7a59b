// Reads or generates the images, and makes their loaders.
#include "images.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace examples::sparse_cnn {
namespace {

using namespace reprise;

/// Each class is a blocky pattern, under much noise. The run's seed does not change them.
data::ImageSplits generate(std::int64_t channels, std::int64_t classes, std::int64_t count) {
  constexpr std::int64_t kBlocks = 7;
  constexpr std::int64_t kBlockSide = 4;
  constexpr std::int64_t kSide = kBlocks * kBlockSide;
  Generator generator(0);
  const RandomOptions seeded{.generator = &generator};
  const Tensor blocks = randn({classes, channels, kBlocks, 1, kBlocks, 1}, seeded);
  const Tensor patterns =
      reshape(expand(blocks, {classes, channels, kBlocks, kBlockSide, kBlocks, kBlockSide}),
              {classes, channels, kSide, kSide});
  const auto draw = [&](std::int64_t images) {
    const Tensor labels = randint(images, 0, classes, seeded);
    const Tensor shades =
        index_select(patterns, 0, labels) + randn({images, channels, kSide, kSide}, seeded);
    return data::ImageSet(clamp(64 + 80 * shades, 0, 255).to(DType::uint8), labels);
  };
  return {"generated patterns (pass --data for real files)", draw(count), draw(count / 5),
          std::vector<std::string>(classes)};
}

/// A folder's name may hold any bytes, which neither a terminal nor a saved model should get.
std::string escaped(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

void number_classes(data::ImageSplits& splits, const SavedModel& saved) {
  constexpr std::size_t kShown = 20;
  Names& names = splits.class_names;
  std::ranges::transform(names, names.begin(), escaped);
  fmt::print("classes: {}{}\n",
             fmt::join(std::span(names).first(std::min(kShown, names.size())), ", "),
             names.size() > kShown ? fmt::format(" and {} more", names.size() - kShown) : "");
  const std::vector<std::int64_t> positions = saved.match("classes", names);
  for (const data::ImageSet& set : {splits.train, splits.test}) {
    if (!set.empty()) assign(set.labels(), renumbered(set.labels(), positions));
  }
}

Subset all_of(const data::ImageSet& set) {
  return {set, arange(set.size()).to_vector<std::int64_t>()};
}

/// Moves every tenth image out of `images`.
Subset hold_out(Subset& images) {
  constexpr std::size_t kHeldOutOneIn = 10;
  Subset held{images.set};
  const std::vector<std::int64_t> all = std::exchange(images.indices, {});
  for (std::size_t i = 0; i < all.size(); ++i)
    (i % kHeldOutOneIn == 0 ? held : images).indices.push_back(all[i]);
  return held;
}

}  // namespace

data::ImageOptions transforms(const Options& options, std::int64_t channels, bool is_training) {
  data::ImageOptions image{.size = options.size};
  if (options.recipe == "quick") return image;
  if (options.recipe == "finetune") {
    return {.size = options.size,
            .crop = data::Crop::center,
            .short_side = static_cast<std::int64_t>(static_cast<double>(options.size) /
                                                    options.crop_fraction),
            .mean = channel_numbers(options.mean),
            .stddev = channel_numbers(options.stddev),
            .interpolation = options.interpolation == "bicubic" ? Interpolation::bicubic
                                                                : Interpolation::bilinear};
  }
  const Architecture& net = options.architecture();
  const auto per_channel = [&](const std::vector<float>& values) {
    return std::ssize(values) == channels ? values : std::vector{values.front()};
  };
  image.mean = per_channel(net.mean);
  image.stddev = per_channel(net.stddev);
  image.mirror = is_training && net.augmentation != Augmentation::none;
  if (net.augmentation == Augmentation::padded_crop) {
    image.crop = is_training ? data::Crop::random : data::Crop::center;
    image.short_side = options.size;
    image.padding = is_training ? 4 : 0;
  } else if (net.augmentation == Augmentation::resized_crop) {
    image.crop = is_training ? data::Crop::random_resized : data::Crop::center;
    image.short_side = is_training ? 0 : options.size * 256 / net.side;
  }
  return image;
}

data::ImageSet with_channels(const data::ImageSet& set, std::int64_t channels) {
  if (set.empty() || set.channels() == channels) return set;
  if (set.channels() != 1) {
    throw Error(fmt::format("the images have {} channels, but the model takes {}.", set.channels(),
                            channels));
  }
  const Tensor first = set.pixels(0);
  const Tensor pixels =
      empty({set.size(), channels, first.size(1), first.size(2)}, {.dtype = DType::uint8});
  for (std::int64_t i = 0; i < set.size(); ++i) assign(pixels[i], set.pixels(i));
  return {pixels, set.labels()};
}

void Images::add_to(Fingerprint& data) const {
  data.add(source.labels());
  if (std::filesystem::exists(source.describe(0))) {
    data.add_files(source.size(), [&](std::int64_t index) { return source.describe(index); });
  } else {
    for (std::int64_t index = 0; index < source.size(); ++index) data.add(source.pixels(index));
  }
}

Images open_images(const Options& options, const SavedModel& saved, Device device) {
  const Architecture& net = options.architecture();
  data::ImageSplits splits =
      options.run.data.empty()
          ? generate(net.channels, std::min<std::int64_t>(net.classes, 10), options.samples)
          : data::read_images(options.run.data);
  if (!options.run.data.empty()) number_classes(splits, saved);
  const std::int64_t channels = options.recipe == "finetune" ? 3 : splits.train.channels();
  Subset train = all_of(with_channels(splits.train, channels));
  const bool holds_out = splits.test.empty();
  const Subset test = holds_out ? hold_out(train) : all_of(with_channels(splits.test, channels));
  const Subset validation = options.run.patience > 0 ? hold_out(train) : Subset();
  if (train.indices.empty()) {
    throw Error(
        fmt::format("{} has {} images to train on, which is too few. Name the folder that "
                    "holds the whole data set.",
                    options.run.data, splits.train.size()));
  }
  fmt::print(
      "data: {}; {} to train, {}{} to test{}, {} classes, as {}x{}x{}\n", splits.name,
      train.indices.size(),
      validation.indices.empty() ? "" : fmt::format("{} to validate, ", validation.indices.size()),
      test.indices.size(), holds_out ? " (every tenth image)" : "", splits.class_names.size(),
      channels, options.size, options.size);
  data::LoaderOptions loading = options.loader.for_training(device, options.run);
  if (std::ssize(train.indices) < train.set.size()) loading.subset = train.indices;
  return {data::Loader(data::ImageDataset(train.set, transforms(options, channels, true)), loading),
          validation,
          test,
          channels,
          std::ssize(splits.class_names),
          options.run.data.empty() ? Names() : splits.class_names,
          splits.train};
}

}  // namespace examples::sparse_cnn
