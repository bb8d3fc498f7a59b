#include <zlib.h>

#include <algorithm>
#include <string>

#include "data/images/image_writer.h"
#include "reprise/data/images.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using data::ImageSplits;
using data::read_images;
using Names = std::vector<std::string>;

class ImageFiles : public testing::Test {
 protected:
  void write(const std::filesystem::path& name, std::string_view bytes) const {
    std::filesystem::create_directories((folder / name).parent_path());
    folder.write(name, bytes);
  }
  ImageSplits read() const { return read_images(folder.path()); }
  testing::AssertionResult refuses(std::initializer_list<std::string_view> parts) const {
    return throws([&] { read(); }, parts);
  }

  TemporaryFolder folder;
};

std::string idx(const Shape& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + values;
}

std::string gzipped(const std::string& bytes) {
  const TemporaryFolder scratch;
  gzFile file = gzopen((scratch / "packed").c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
  return read_file(scratch / "packed");
}

TEST_F(ImageFiles, ReadsIdxGzippedOrNot) {
  write("raw/train-images-idx3-ubyte.gz", gzipped(idx({2, 1, 3}, "\1\2\3\4\5\xFF")));
  write("raw/train-images-idx3-ubyte", idx({2, 1, 3}, "\1\2\3\4\5\xFF"));
  write("raw/train-labels-idx1-ubyte.gz", gzipped(idx({2}, "\2\1")));
  write("raw/T10K-images.idx3-ubyte", idx({1, 1, 3}, "\7\7\7"));
  write("raw/T10K-labels.idx1-ubyte", idx({1}, "\3"));
  for (const auto& path : {folder.path(), folder / "raw/train-labels-idx1-ubyte.gz"}) {
    const ImageSplits splits = read_images(path);
    EXPECT_EQ(splits.train.pixels(1).shape(), (Shape{1, 1, 3}));
    EXPECT_TRUE(holds(splits.train.pixels(1), {4, 5, 255}));
    EXPECT_TRUE(holds(splits.train.labels(), {2, 1}));
    EXPECT_TRUE(holds(splits.test.labels(), {3}));
    EXPECT_EQ(splits.class_names, (Names{"0", "1", "2", "3"}));
  }
}

TEST_F(ImageFiles, RefusesDamagedIdx) {
  const std::string name = "train-images-idx3-ubyte";
  const std::string whole = idx({2, 1, 1}, "\1\2");
  write(name, whole);
  EXPECT_TRUE(refuses({name, "labels are missing", "train-labels-idx1-ubyte"}));
  write("train-labels-idx1-ubyte", idx({3}, "\1\2\3"));
  EXPECT_TRUE(refuses({"3 labels", "2 images"}));
  write("train-labels-idx1-ubyte", idx({2}, "\1\2"));
  for (const std::string& bytes : {whole, gzipped(whole)}) {
    for (std::size_t length = 0; length < bytes.size(); ++length) {
      write(name, bytes.substr(0, length));
      EXPECT_TRUE(refuses({name})) << length;
    }
  }
  std::string flipped = gzipped(whole);
  flipped[flipped.size() - 6] ^= 1;
  write(name, flipped);
  EXPECT_TRUE(refuses({name, "damaged"}));
  write(name, whole + "\3");
  EXPECT_TRUE(refuses({name, "goes on after"}));
  write(name, gzipped(idx({1 << 30, 1 << 30, 1 << 30}, "\1")));
  EXPECT_TRUE(refuses({name, "cut short", "1073741824"}));
  write("other-train-images-idx3-ubyte", whole);
  EXPECT_TRUE(refuses({"different sets"}));
}

std::string cifar_record(char label, char red) {
  return label + std::string(1024, red) + std::string(1024, 2) + std::string(1024, 3);
}

TEST_F(ImageFiles, ReadsCifarBatchesInOrder) {
  write("data_batch_2.bin", cifar_record(9, 7));
  write("data_batch_1.bin", cifar_record(4, 1) + cifar_record(0, 1));
  write("test_batch.bin", cifar_record(5, 1));
  const ImageSplits splits = read();
  EXPECT_TRUE(holds(splits.train.labels(), {4, 0, 9}));
  EXPECT_TRUE(holds(select(select(splits.train.pixels(2), 2, 31), 1, 31), {7, 2, 3}));
  EXPECT_TRUE(holds(splits.test.labels(), {5}));
  EXPECT_EQ(splits.class_names[9], "truck");

  write("test_batch.bin", cifar_record(5, 1) + cifar_record(10, 1));
  EXPECT_TRUE(refuses({"test_batch.bin", "record 2", "label 10"}));
  write("test_batch.bin", cifar_record(5, 1).substr(1));
  EXPECT_TRUE(refuses({"test_batch.bin", "3072 bytes", "cut short"}));
}

/// An image whose first pixels are given, and whose others are white.
std::string leaf_image(const std::string& first) {
  std::string text = "[" + first;
  for (auto i = std::ranges::count(first, ',') + 1; i < 784; ++i) text += ", 1.0";
  return text + "]";
}

std::string leaf_file(const std::string& images, const std::string& labels) {
  return R"({"users": ["f1"], "num_samples": [2], "user_data": {"f0": {"x": [], "y": []}, "f1": {"y": [)" +
         labels + R"(], "note": {"x": "?"}, "x": [)" + images + "]}}}";
}

TEST_F(ImageFiles, ReadsFemnistWithItsInkBright) {
  const std::string image = leaf_image("0, 0.5, 0.9921568627450981, 1");
  write("train/a.json", leaf_file(image + "," + image, "61, 10"));
  write("train/b.json", leaf_file(image, "3"));
  write("test/a.json", leaf_file(image, "0"));
  const ImageSplits splits = read();
  EXPECT_TRUE(holds(splits.train.labels(), {61, 10, 3}));
  EXPECT_TRUE(holds(slice(splits.train.pixels(2)[0][0], 0, 0, 4), {255, 127, 2, 0}));
  EXPECT_EQ(splits.test.size(), 1);
  EXPECT_EQ(splits.class_names.size(), 62U);
  EXPECT_EQ(splits.class_names[10], "A");
}

TEST_F(ImageFiles, RefusesDamagedFemnist) {
  const std::string image = leaf_image("0");
  const std::pair<std::string, std::string_view> cases[] = {
      {leaf_file(image, "1, 2"), "writer \"f1\": there are 1 images but 2 labels"},
      {leaf_file(image + ", [0, 1]", "1, 2"), "image 2 has 2 numbers"},
      {leaf_file(leaf_image("255"), "1"), "from 0 to 1 in \"x\", found 255"},
      {leaf_file(leaf_image("[0]"), "1"), "found a list"},
      {leaf_file("\"000001.jpg\"", "1"), "found \"000001.jpg\""},
      {leaf_file(image, "1.5"), "in \"y\", found 1.5"},
      {leaf_file(image, "1").substr(0, 500), "line 1, column 501"},
      {std::string(100, '['), "nests"},
      {"{}", "found none"}};
  for (const auto& [text, cause] : cases) {
    write("all_data_0.json", text);
    EXPECT_TRUE(refuses({"all_data_0.json", cause}));
  }
}

/// 8 high and `width` wide, of one colour.
std::string picture(bool is_jpeg, int width, std::initializer_list<std::uint8_t> colour) {
  Picture plain{width, 8, static_cast<int>(colour.size())};
  for (int i = 0; i < 8 * width; ++i) plain.samples.append(colour.begin(), colour.end());
  return is_jpeg ? jpeg_of(plain) : png_of(plain);
}

Tensor colour_of(const Tensor& image) { return select(select(image, 2, 1), 1, 1); }

TEST_F(ImageFiles, TakesNoSplitForAClass) {
  const auto fill = [&](const std::string& root, const Names& parts) {
    for (const std::string& part : parts) {
      for (const char* name : {"cat", "dog"}) {
        write(std::filesystem::path(root) / part / name / "a.png", picture(false, 4, {1}));
      }
    }
    return read_images(folder / root);
  };
  for (int number = 0;
       const Names& parts :
       {Names{"training_set", "test_set"}, Names{"seg_train/seg_train", "seg_test/seg_test"},
        Names{"Train", "dev"}, Names{"asl-train", "asl-val"}}) {
    const ImageSplits splits = fill(std::to_string(++number), parts);
    EXPECT_EQ(splits.class_names, (Names{"cat", "dog"})) << parts[0];
    EXPECT_EQ(splits.test.size(), 2) << parts[0];
  }
  EXPECT_EQ(fill("toys", {"toy_train", "contest"}).class_names, (Names{"contest", "toy_train"}));
  EXPECT_TRUE(throws([&] { fill("odd", {"learn", "test"}); }, {"test", "looks like a split"}));
}

TEST_F(ImageFiles, ReadsAFolderForEachClass) {
  write("Train/żubr/b.JPG", picture(true, 16, {200, 100, 50}));
  write("Train/cat/more/a.png", picture(false, 4, {1, 2, 3, 4}));
  write("Train/cat/grey.jpeg", picture(false, 4, {9}));
  write("Train/cat/._a.png", "left by a Mac");
  write("Train/cat/Thumbs.db", "left by Windows");
  write("val/żubr/c.png", picture(false, 4, {5, 5, 5}));
  const ImageSplits splits = read();
  EXPECT_EQ(splits.class_names, (Names{"cat", "żubr"}));
  EXPECT_TRUE(holds(splits.train.labels(), {0, 0, 1}));
  EXPECT_TRUE(holds(splits.test.labels(), {1}));
  EXPECT_TRUE(holds(colour_of(splits.train.pixels(0)), {9, 9, 9}));
  EXPECT_TRUE(holds(colour_of(splits.train.pixels(1)), {1, 2, 3}));
  EXPECT_TRUE(is_close(colour_of(splits.train.pixels(2)), {200, 100, 50}, {.absolute = 2}));
  EXPECT_EQ(splits.train.pixels(2).shape(), (Shape{3, 8, 16}));
  EXPECT_EQ(read_images(folder / "Train", {.channels = 1}).train.pixels(2).shape(),
            (Shape{1, 8, 16}));
  EXPECT_TRUE(
      throws([&] { data::ImageDataset(splits.train)[2]; }, {"b.JPG", "16 wide", "option size"}));

  write("val/dog/d.png", "");
  EXPECT_TRUE(refuses({"dog", "no such class"}));
  write("Train/dog/notes.txt", "");
  EXPECT_TRUE(refuses({"dog", "found none"}));
  write("Train/dog/d.webp", "");
  EXPECT_TRUE(refuses({"d.webp", "Convert it"}));
}

TEST_F(ImageFiles, SaysWhatItLookedFor) {
  write("data_batch_1", "pickled");
  EXPECT_TRUE(refuses({"no labelled images", "binary release"}));
  EXPECT_TRUE(throws([&] { read_images(folder / "absent"); }, {"absent", "No such file"}));
}

TEST(RealImages, CifarIsBalanced) {
  REPRISE_SKIP_WITHOUT_DATA("cifar10");
  const ImageSplits cifar = read_images(data_path("cifar10"));
  EXPECT_EQ(std::ranges::count(cifar.train.labels().to_vector<int>(), 3) * 10, cifar.train.size());
  EXPECT_EQ(std::ranges::count(cifar.test.labels().to_vector<int>(), 3) * 10, cifar.test.size());
  EXPECT_GE(cifar.test.size(), 500);
}

TEST(RealImages, FashionMnistHasItsKnownMean) {
  const std::filesystem::path debian = "/usr/share/datasets/fashion-mnist";
  if (!std::filesystem::exists(debian)) GTEST_SKIP() << "dataset-fashion-mnist is not installed.";
  const ImageSplits fashion = read_images(debian);
  ASSERT_EQ(fashion.train.size(), 60'000);
  EXPECT_EQ(fashion.test.size(), 10'000);
  EXPECT_TRUE(holds(slice(fashion.train.labels(), 0, 0, 5), {9, 0, 0, 3, 0}));
  double total = 0;
  for (std::int64_t i = 0; i < 60'000; ++i) {
    const Tensor image = fashion.train.pixels(i);
    for (const std::uint8_t byte : image.span<const std::uint8_t>()) total += byte;
  }
  EXPECT_NEAR(total / 60'000 / 784 / 255, 0.2860, 1e-4);
}

}  // namespace
}  // namespace reprise::test
