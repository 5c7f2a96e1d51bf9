#include <png.h>

#include <array>
#include <cstdio>

#include "core/os/path.hpp"
#include "image_decoder.hpp"
#include "media_files.hpp"

// After <cstdio>, which it needs but does not include.
#include <jpeglib.h>

namespace regio::data {
namespace {

std::string png_bytes(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(size_of(image).width),
                .height = static_cast<png_uint_32>(size_of(image).height),
                .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.data(), 0, nullptr) == 0) fail("{}", png.message);
  bytes.resize(size);
  return bytes;
}

class JpegEncoder {
 public:
  explicit JpegEncoder(OutputFile& file) : file_(file) {
    info_.err = jpeg_std_error(&manager_);
    info_.client_data = this;
    manager_.error_exit = [](j_common_ptr info) {
      char message[JMSG_LENGTH_MAX];
      info->err->format_message(info, message);
      static_cast<JpegEncoder*>(info->client_data)->errors_.raise(message);
    };
    target_.init_destination = [](j_compress_ptr info) { self(info).flush(0); };
    target_.empty_output_buffer = [](j_compress_ptr info) -> boolean {
      self(info).flush(kBufferBytes);
      return TRUE;
    };
    target_.term_destination = [](j_compress_ptr info) { self(info).flush(kBufferBytes - info->dest->free_in_buffer); };
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() { jpeg_destroy_compress(&info_); }

  void write(const Image& image) {
    constexpr int kQuality = 92;
    const ImageSize size = size_of(image);
    auto* pixels = reinterpret_cast<JSAMPLE*>(image.data());
    errors_.guard("JPEG", [&] {
      jpeg_create_compress(&info_);
      info_.dest = &target_;
      info_.image_width = static_cast<JDIMENSION>(size.width);
      info_.image_height = static_cast<JDIMENSION>(size.height);
      info_.input_components = 3;
      info_.in_color_space = JCS_RGB;
      jpeg_set_defaults(&info_);
      jpeg_set_quality(&info_, kQuality, TRUE);
      info_.comp_info[0].h_samp_factor = info_.comp_info[0].v_samp_factor = 1;  // thin lines keep their colour
      jpeg_start_compress(&info_, TRUE);
      for (int64_t y = 0; y < size.height; ++y) {
        JSAMPROW row = pixels + 3 * size.width * y;
        jpeg_write_scanlines(&info_, &row, 1);
      }
      jpeg_finish_compress(&info_);
    });
  }

 private:
  static constexpr size_t kBufferBytes = 32 << 10;

  static JpegEncoder& self(j_compress_ptr info) { return *static_cast<JpegEncoder*>(info->client_data); }

  void flush(size_t count) {
    errors_.attempt([&] { file_.write({reinterpret_cast<const char*>(buffer_.data()), count}); });
    target_.next_output_byte = buffer_.data();
    target_.free_in_buffer = kBufferBytes;
  }

  OutputFile& file_;
  std::array<JOCTET, kBufferBytes> buffer_{};
  DecoderErrors errors_;
  jpeg_compress_struct info_{};
  jpeg_error_mgr manager_{};
  jpeg_destination_mgr target_{};
};

}  // namespace

void write_image(const std::string& path, const Image& image) {
  OutputFile file(path);
  const bool is_png = extension_of(to_path(path)) == ".png";
  within(path, [&] { is_png ? file.write(png_bytes(image)) : JpegEncoder(file).write(image); });
  file.commit();
}

}  // namespace regio::data
