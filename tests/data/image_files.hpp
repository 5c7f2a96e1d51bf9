// JPEG and PNG files of given pixels.
#pragma once

#include <png.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

// After <cstdio>, which it needs but does not include.
#include <jpeglib.h>

namespace regio::test {

using Pixels = std::vector<uint8_t>;

inline std::string jpeg_of(Pixels pixels, int width, J_COLOR_SPACE space = JCS_RGB, const std::string& exif = "",
                           bool progressive = false, const std::vector<jpeg_scan_info>& scans = {}) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  Pixels room(4 * pixels.size() + (1 << 20));  // libjpeg would allocate from a C library that need not be ours
  unsigned char* bytes = room.data();
  unsigned long count = room.size();
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  jpeg_mem_dest(&info, &bytes, &count);
  info.in_color_space = space;
  info.input_components = space == JCS_RGB ? 3 : space == JCS_CMYK ? 4 : 1;
  info.image_width = width;
  info.image_height = pixels.size() / width / info.input_components;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  if (progressive) jpeg_simple_progression(&info);
  if (!scans.empty()) {
    info.scan_info = scans.data();
    info.num_scans = static_cast<int>(scans.size());
  }
  jpeg_start_compress(&info, TRUE);
  if (!exif.empty()) jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
  for (JSAMPROW row = pixels.data(); info.next_scanline < info.image_height; row += width * info.input_components) {
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  return {bytes, bytes + count};
}

inline std::string png_of(Pixels pixels, int width, int height, int colour = PNG_COLOR_TYPE_RGB, int depth = 8,
                          bool interlaced = false) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const png_rw_ptr append = [](png_structp to, png_bytep bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(to))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, width, height, depth, colour, interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  const png_color palette[] = {{1, 2, 3}, {40, 50, 60}};
  if (colour == PNG_COLOR_TYPE_PALETTE) png_set_PLTE(png, info, palette, 2);
  std::vector<png_bytep> rows(height);
  for (int y = 0; y < height; ++y) rows[y] = &pixels[y * pixels.size() / height];
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, 0, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

}  // namespace regio::test
