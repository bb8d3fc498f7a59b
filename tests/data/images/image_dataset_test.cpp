#include <cmath>
#include <set>

#include "reprise/data/images.h"
#include "reprise/data/loader.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using data::Crop;
using data::ImageDataset;
using data::ImageOptions;

/// Images whose pixels count 1, 2, 3 and so on.
data::ImageSet ramps(std::int64_t count, const Shape& image) {
  const Tensor one = reshape(arange(1, image.product() + 1), image).to(DType::uint8);
  return {expand(one, {count, image[0], image[1], image[2]}), arange(count)};
}

/// A sample with its bytes as they were.
Tensor bytes_of(const data::ImageSet& set, ImageOptions options) {
  options.stddev = {1.f / 255};
  return round(ImageDataset(set, options)[0].images);
}

TEST(ImageDataset, NormalisesEachChannel) {
  const ImageDataset dataset(ramps(3, {2, 1, 2}), {.mean = {0, 0.5}, .stddev = {1, 0.25}});
  EXPECT_EQ(dataset.image_shape(), (Shape{2, 1, 2}));
  EXPECT_TRUE(is_close(dataset[2].images, {1. / 255, 2. / 255, 12. / 255 - 2, 16. / 255 - 2}));
  EXPECT_TRUE(holds(dataset[2].labels, {2}));
}

TEST(ImageDataset, ResizesAsPyTorchDoesWithAntialiasing) {
  const TensorMap fixture = load_tensors(fixture_path("resize.safetensors"));
  const data::ImageSet set(fixture.at("pixels"), tensor({0}));
  const std::pair<const char*, ImageOptions> cases[] = {
      {"shrunk", {.size = {4, 5}}},
      {"stretched", {.size = {16, 9}}},
      {"centre", {.size = {4, 5}, .crop = Crop::center, .short_side = 7}}};
  for (const auto& [name, options] : cases) {
    EXPECT_TRUE(is_close(ImageDataset(set, options)[0].images, fixture.at(name)[0])) << name;
  }
}

TEST(ImageDataset, CropsTheCentreAndFillsWithBlack) {
  EXPECT_TRUE(holds(bytes_of(ramps(1, {1, 1, 4}), {.size = {3, 2}, .crop = Crop::center}),
                    {0, 0, 2, 3, 0, 0}));
}

TEST(ImageDataset, DrawsEveryPaddedCropAndItsMirrorImage) {
  std::set<std::vector<int>> seen;
  for (int i = 0; i < 400; ++i) {
    seen.insert(bytes_of(ramps(1, {1, 2, 2}), {.crop = Crop::random, .padding = 1, .mirror = true})
                    .to_vector<int>());
  }
  EXPECT_EQ(seen.size(), 18U);
  EXPECT_TRUE(seen.contains({1, 2, 3, 4}));
  EXPECT_TRUE(seen.contains({2, 1, 4, 3}));
  EXPECT_TRUE(seen.contains({0, 0, 0, 1}));
  EXPECT_TRUE(seen.contains({4, 0, 0, 0}));
}

TEST(ImageDataset, StretchesRandomPartsOfTheAllowedAreas) {
  // Enlarged, a part keeps its corner pixels, which tell where it lay.
  std::set<int> areas;
  for (int i = 0; i < 300; ++i) {
    const auto values = bytes_of(ramps(1, {1, 15, 15}), {.size = 16, .crop = Crop::random_resized})
                            .to_vector<int>();
    const int width = values[15] - values[0] + 1;
    const int height = (values[240] - values[0]) / 15 + 1;
    EXPECT_NEAR(std::log(width) - std::log(height), 0, 0.52);  // 4/3, and rounding.
    areas.insert(width * height);
  }
  EXPECT_GE(*areas.begin(), 15);
  EXPECT_LE(*areas.begin(), 30);
  EXPECT_GE(*areas.rbegin(), 195);
  // No attempt fits a single row.
  EXPECT_TRUE(
      holds(bytes_of(ramps(1, {1, 1, 201}), {.size = 1, .crop = Crop::random_resized}), {101}));
}

TEST(ImageDataset, RepeatsBySeedWithAnyNumberOfWorkers) {
  const ImageDataset dataset(ramps(6, {3, 8, 8}),
                             {.size = 5, .crop = Crop::random_resized, .mirror = true});
  const auto epochs = [&](int workers, std::uint64_t seed) {
    data::LoaderOptions options{.batch_size = 3};
    options.seed = seed;
    options.workers = workers;
    data::Loader loader(dataset, options);
    std::vector<Tensor> batches;
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const auto& [images, labels] : loader) {
        EXPECT_EQ(labels.shape(), Shape{3});
        batches.push_back(images);
      }
    }
    return cat(batches);
  };
  const Tensor alone = epochs(0, 1);
  EXPECT_EQ(alone.shape(), (Shape{12, 3, 5, 5}));
  EXPECT_TRUE(same_bits(epochs(2, 1), alone));
  EXPECT_FALSE(same_bits(epochs(0, 2), alone));
  EXPECT_FALSE(same_bits(alone[0], alone[6]));
}

TEST(ImageDataset, SaysWhatIsWrong) {
  const data::ImageSet set = ramps(1, {3, 2, 2});
  EXPECT_TRUE(throws([&] { ImageDataset(set, {.mean = {0, 0}}); }, {"mean has 2", "3 channels"}));
  EXPECT_TRUE(throws([&] { ImageDataset(set, {.stddev = {0}}); }, {"stddev is 0"}));
  EXPECT_TRUE(throws([&] { ImageDataset(set, {.padding = 4}); }, {"padding", "Crop::random"}));
  EXPECT_TRUE(throws([&] { ImageDataset(set, {.size = {0, 4}}); }, {"size 0 x 4"}));
  EXPECT_TRUE(throws([&] { set.pixels(1); }, {"no image 1"}));
  EXPECT_TRUE(throws([] { data::ImageSet(zeros({1, 2, 2}), tensor({0})); }, {"pixels", "uint8"}));
}

}  // namespace
}  // namespace reprise::test
