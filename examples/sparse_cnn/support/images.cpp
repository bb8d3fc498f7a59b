// Reads or generates the images, and makes their loaders.
#include "images.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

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

data::ImageOptions transforms(const Options& options, std::int64_t channels, bool is_training) {
  data::ImageOptions image{.size = options.size};
  if (options.recipe == "quick") return image;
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

}  // namespace

void Images::add_to(Fingerprint& data) const {
  data.add(source.labels());
  if (std::filesystem::exists(source.describe(0))) {
    data.add_files(source.size(), [&](std::int64_t index) { return source.describe(index); });
  } else {
    for (std::int64_t index = 0; index < source.size(); ++index) data.add(source.pixels(index));
  }
}

Images open_images(const Options& options, const SavedModel& saved, Device device) {
  constexpr std::int64_t kHeldOutOneIn = 10;
  const Architecture& net = options.architecture();
  data::ImageSplits splits =
      options.run.data.empty()
          ? generate(net.channels, std::min<std::int64_t>(net.classes, 10), options.samples)
          : data::read_images(options.run.data);
  if (!options.run.data.empty()) number_classes(splits, saved);
  data::LoaderOptions train = options.loader.for_training(device, options.run);
  data::LoaderOptions test = options.loader.options_for(device);
  std::int64_t train_size = splits.train.size();
  std::int64_t test_size = splits.test.size();
  const bool holds_out = splits.test.empty();
  if (train_size < (holds_out ? 2 : 1)) {
    throw Error(
        fmt::format("{} has {} images to train on, which is too few. Name the folder that "
                    "holds the whole data set.",
                    options.run.data, train_size));
  }
  if (holds_out) {
    std::vector<std::int64_t>& trained = train.subset.emplace();
    std::vector<std::int64_t>& tested = test.subset.emplace();
    for (std::int64_t i = 0; i < train_size; ++i) {
      (i % kHeldOutOneIn == 0 ? tested : trained).push_back(i);
    }
    splits.test = splits.train;
    train_size = std::ssize(trained);
    test_size = std::ssize(tested);
  }
  test = own_part(test, splits.test.size(), options.run.group);
  const std::int64_t channels = splits.train.channels();
  fmt::print("data: {}; {} to train, {} to test{}, {} classes, as {}x{}x{}\n", splits.name,
             train_size, test_size, holds_out ? " (every tenth image)" : "",
             splits.class_names.size(), channels, options.size, options.size);
  return {
      data::Loader(data::ImageDataset(splits.train, transforms(options, channels, true)), train),
      data::Loader(data::ImageDataset(splits.test, transforms(options, channels, false)), test),
      channels,
      std::ssize(splits.class_names),
      options.run.data.empty() ? Names() : splits.class_names,
      splits.train};
}

}  // namespace examples::sparse_cnn
