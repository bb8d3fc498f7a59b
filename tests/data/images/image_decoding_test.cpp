// The pixels of JPEG and PNG files, sound, odd and damaged.
#include <string>

#include "data/images/image_writer.h"
#include "reprise/data/images.h"
#include "reprise/data/transforms.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using namespace std::string_literals;

class ImageDecoding : public testing::Test {
 protected:
  data::ImageSet set_of(std::string_view bytes, int channels = 3) const {
    return {{folder.write("a.jpg", bytes)}, tensor({0}), channels};
  }
  Tensor decode(std::string_view bytes, int channels = 3) const {
    return set_of(bytes, channels).pixels(0);
  }
  testing::AssertionResult refuses(std::string_view bytes, std::string_view cause) const {
    return throws([&] { decode(bytes); }, {"a.jpg", cause});
  }

  static Picture noise() {
    const auto bytes = randint({24 * 16 * 3}, 0, 256).to_vector<std::uint8_t>();
    return {24, 16, 3, std::string(bytes.begin(), bytes.end())};
  }

  TemporaryFolder folder;
};

TEST_F(ImageDecoding, ReadImageGivesTheBytesByChannel) {
  const auto file = folder.write("two.png", png_of({2, 1, 3, "\1\2\3\4\5\6"}));
  const Tensor image = data::read_image(file);
  EXPECT_EQ(image.shape(), Shape({3, 1, 2}));
  EXPECT_EQ(image.to_vector<std::uint8_t>(), std::vector<std::uint8_t>({1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(throws([&] { data::read_image(file.string() + "x"); }, {"two.pngx"}));
}

TEST_F(ImageDecoding, AWebcamsFrameNeedsNoHuffmanTables) {
  const std::string whole = jpeg_of(noise());
  const std::size_t tables = whole.find("\xFF\xC4"), scan = whole.find("\xFF\xDA");
  ASSERT_LT(tables, scan);
  EXPECT_TRUE(same_bits(decode(whole.substr(0, tables) + whole.substr(scan)), decode(whole)));
}

TEST_F(ImageDecoding, OdditiesThatLoseNoPixelAreRead) {
  const Picture picture = noise();
  const std::string jpeg = jpeg_of(picture), png = png_of(picture);
  const std::string thumbnail = "\xFF\xE1\0\4\xFF\xD9"s;
  for (const std::string& odd :
       {jpeg + "trailer", jpeg.substr(0, jpeg.size() - 2), std::string(jpeg).insert(2, thumbnail),
        std::string(jpeg).insert(jpeg.find("\xFF\xDB"), "pad")}) {
    EXPECT_TRUE(same_bits(decode(odd), decode(jpeg)));
  }
  for (const std::string& odd : {png + "trailer", png.substr(0, png.size() - 12),
                                 png_of(picture, png_chunk("iCCP", "no profile"))}) {
    EXPECT_TRUE(same_bits(decode(odd), decode(png)));
  }
}

TEST_F(ImageDecoding, AFileThatIsCutAnywhereInItsPixelsIsRefused) {
  const Picture picture = noise();
  for (const auto& [bytes, spare] :
       {std::pair(jpeg_of(picture), 3U), {jpeg_of(picture, true), 0U}, {png_of(picture), 12U}}) {
    for (std::size_t length = 8; length < bytes.size() - spare; ++length) {
      ASSERT_TRUE(refuses(bytes.substr(0, length), "cut short"))
          << length << " of " << bytes.size();
    }
  }
}

TEST_F(ImageDecoding, DamageIsRefused) {
  std::string png = png_of(noise());
  png[png.size() / 2] ^= 1;
  EXPECT_TRUE(refuses(png, "cannot decode"));
  std::string jpeg = jpeg_of(noise());
  EXPECT_TRUE(refuses(std::string(jpeg).erase(jpeg.size() - 100, 98), "premature end"));
  EXPECT_TRUE(refuses(jpeg.insert(2, "\xFF\xC4\0\x13\0"s + std::string(16, '\xFF')), "Huffman"));
  EXPECT_TRUE(refuses("<html>", "not a JPEG or PNG"));
}

TEST_F(ImageDecoding, SixteenBitsKeepTheirLevels) {
  const std::string png = png_of({4, 1, 1, "\0\1\0\2\x0F\xFF\xFF\xFF"s, 16});
  EXPECT_TRUE(is_close(decode(png, 1) * 257, {1, 2, 4095, 65535}));
  EXPECT_TRUE(is_close(data::ImageDataset(set_of(png, 1))[0].images * 65535, {1, 2, 4095, 65535}));
  EXPECT_TRUE(is_close(decode(png_of({1, 1, 4, "\0\1\0\2\0\3\0\4"s, 16})) * 257, {1, 2, 3}));
}

TEST_F(ImageDecoding, EveryColourSpaceBecomesRgbOrGrey) {
  EXPECT_TRUE(holds(decode(png_of({8, 1, 1, "\x81", 1}), 1), {255, 0, 0, 0, 0, 0, 0, 255}));
  EXPECT_TRUE(holds(decode(png_of({1, 1, 2, "\7\0"s})), {7, 7, 7}));
  EXPECT_TRUE(holds(decode(png_of({1, 1, 3, "\xFF\0\0"s}), 1), {76}));
  EXPECT_TRUE(
      is_close(decode(jpeg_of({1, 1, 4, "\xFF\x80\0\x80"s})), {128, 64, 0}, {.absolute = 1}));
  EXPECT_TRUE(is_close(decode(jpeg_of({1, 1, 3, "\xFF\0\0"s}), 1), {76}, {.absolute = 1}));
}

}  // namespace
}  // namespace reprise::test
