// JPEG through libjpeg-turbo. Its error handler must not return, so ours throws.
#include <array>
#include <cstdio>
#include <memory>

// These need <cstdio>, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "images/decode.h"
#include "reprise/core/creation.h"

namespace reprise::detail {
namespace {

class JpegDecoder {
 public:
  explicit JpegDecoder(const EncodedImage& image) : image_(image) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = [](j_common_ptr info) { of(info).fail_with_message(); };
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0) of(info).on_warning();
    };
    progress_.progress_monitor = [](j_common_ptr info) { of(info).check_scans(); };
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  Tensor decode(bool prefers_grey) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(image_.bytes.data()),
                 image_.bytes.size());
    jpeg_read_header(&info_, TRUE);
    image_.check_size(info_.image_width, info_.image_height);
    knows_its_end_ = jpeg_has_multiple_scans(&info_) == FALSE && info_.arith_code == FALSE;
    if (prefers_grey && info_.out_color_space == JCS_RGB) info_.out_color_space = JCS_GRAYSCALE;
    jpeg_start_decompress(&info_);

    const Tensor pixels = empty({info_.output_height, info_.output_width, info_.output_components},
                                {.dtype = DType::uint8});
    JSAMPLE* const first = pixels.span<std::uint8_t>().data();
    while (info_.output_scanline < info_.output_height) {
      JSAMPROW row = first + info_.output_scanline * pixels.strides()[0];
      jpeg_read_scanlines(&info_, &row, 1);
    }
    return info_.out_color_space == JCS_CMYK ? from_inverted_cmyk(pixels) : pixels;
  }

 private:
  static JpegDecoder& of(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  /// Photoshop stores ink inverted, and Pillow takes every such file to be like that.
  static Tensor from_inverted_cmyk(const Tensor& inks) {
    Tensor colours = empty({inks.size(0), inks.size(1), 3}, {.dtype = DType::uint8});
    const std::uint8_t* from = inks.span<const std::uint8_t>().data();
    const std::span<std::uint8_t> to = colours.span<std::uint8_t>();
    for (std::size_t i = 0; i < to.size(); i += 3, from += 4) {
      for (int colour = 0; colour < 3; ++colour)
        to[i + colour] = (from[colour] * from[3] + 127) / 255;
    }
    return colours;
  }

  /// Lets only harmless warnings pass. After any other, the library would make up the pixels that
  /// are lost.
  void on_warning() {
    switch (errors_.msg_code) {
      case JWRN_ADOBE_XFORM:
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL: return;
      case JWRN_JPEG_EOF:
        has_ended_ = true;
        if (knows_its_end_) return;  // Perhaps only the end marker is missing.
        [[fallthrough]];
      default: fail_with_message();
    }
  }

  /// Each scan of a progressive file passes over the whole image, and may take a few bytes.
  void check_scans() const {
    constexpr int kMostScans = 500;
    if (info_.input_scan_number > kMostScans) image_.fail_damaged("it has more than 500 scans");
  }

  [[noreturn]] void fail_with_message() {
    if (has_ended_) image_.fail_cut_short();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    image_.fail_damaged(message.data());
  }

  const EncodedImage& image_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  bool knows_its_end_ = false;  // Whether the decoder notices pixels that are missing.
  bool has_ended_ = false;
};

}  // namespace

Tensor decode_jpeg(const EncodedImage& image, bool prefers_grey) {
  return JpegDecoder(image).decode(prefers_grey);
}

}  // namespace reprise::detail
