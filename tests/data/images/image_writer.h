// JPEG and PNG files, made in memory.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

// It needs <cstdio>.
#include <jpeglib.h>

namespace reprise::test {

inline std::string big_endian(std::uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16),
          static_cast<char>(number >> 8), static_cast<char>(number)};
}

inline std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

struct Picture {
  int width, height;
  int channels;         ///< For a PNG: grey, with alpha, RGB, with alpha. For a JPEG, 4 is CMYK.
  std::string samples;  ///< Row by row, interleaved and big-endian.
  int bits = 8;
};

/// `chunks` go before the pixels.
inline std::string png_of(const Picture& picture, const std::string& chunks = "") {
  constexpr char kColourTypes[] = {0, 0, 4, 2, 6};
  const std::size_t row_bytes = picture.width * picture.channels * picture.bits / 8;
  std::string rows;
  for (std::size_t at = 0; at < picture.samples.size(); at += row_bytes) {
    rows += '\0' + picture.samples.substr(at, row_bytes);
  }
  uLongf length = compressBound(rows.size());
  std::string packed(length, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &length,
           reinterpret_cast<const Bytef*>(rows.data()), rows.size());
  packed.resize(length);
  const std::string form{static_cast<char>(picture.bits), kColourTypes[picture.channels], 0, 0, 0};
  return "\x89PNG\r\n\x1A\n" +
         png_chunk("IHDR", big_endian(picture.width) + big_endian(picture.height) + form) + chunks +
         png_chunk("IDAT", packed) + png_chunk("IEND", "");
}

inline std::string jpeg_of(Picture picture, bool is_progressive = false) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &bytes, &length);
  info.image_width = picture.width;
  info.image_height = picture.height;
  info.input_components = picture.channels;
  info.in_color_space = picture.channels == 1   ? JCS_GRAYSCALE
                        : picture.channels == 3 ? JCS_RGB
                                                : JCS_CMYK;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  if (is_progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (auto* row = reinterpret_cast<JSAMPROW>(picture.samples.data());
       info.next_scanline < info.image_height; row += picture.samples.size() / picture.height) {
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(bytes, bytes + length);
  std::free(bytes);
  return file;
}

}  // namespace reprise::test
