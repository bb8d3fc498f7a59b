// PNG through libpng. Its error handler must not return, so ours throws.
#include <png.h>

#include <new>
#include <string_view>

#include "images/decode.h"
#include "reprise/core/creation.h"

namespace reprise::detail {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(const EncodedImage& image)
      : image_(image),
        unread_(image.bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr)),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Tensor decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_error_fn(png_, this, on_error, [](png_structp, png_const_charp) {});
    png_set_read_fn(png_, this, read);
    // Colour profiles and texts are not used, and are where most files are odd.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    const std::int64_t width = png_get_image_width(png_, info_);
    const std::int64_t height = png_get_image_height(png_, info_);
    image_.check_size(width, height);
    png_set_expand(png_);
    png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    const Shape shape{height, width, png_get_channels(png_, info_)};
    const auto row_bytes = static_cast<std::int64_t>(png_get_rowbytes(png_, info_));
    const Tensor bytes = empty({height, width, row_bytes / width}, {.dtype = DType::uint8});
    std::uint8_t* const first = bytes.span<std::uint8_t>().data();
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t row = 0; row < height; ++row) {
        png_read_row(png_, first + row * row_bytes, nullptr);
      }
    }
    return bytes.shape() == shape ? bytes : from_16_bits(first, shape);
  }

 private:
  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->image_.fail_damaged(message);
  }

  static void read(png_structp png, png_bytep to, std::size_t count) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.unread_.size()) self.image_.fail_cut_short();
    self.unread_.remove_prefix(self.unread_.copy(reinterpret_cast<char*>(to), count));
  }

  static Tensor from_16_bits(const std::uint8_t* big_endian, const Shape& shape) {
    Tensor levels = empty(shape);
    for (float& level : levels.span<float>()) {
      level = static_cast<float>(big_endian[0] << 8 | big_endian[1]) / 257;
      big_endian += 2;
    }
    return levels;
  }

  const EncodedImage& image_;
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Tensor decode_png(const EncodedImage& image) { return PngDecoder(image).decode(); }

}  // namespace reprise::detail
