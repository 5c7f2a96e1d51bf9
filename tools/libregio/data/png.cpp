#include <png.h>

#include <algorithm>
#include <bit>

#include "image_decoder.hpp"
#include "row_store.hpp"

namespace regio::data {
namespace {

class PngDecoder : public ImageDecoder {
 public:
  explicit PngDecoder(const File& file) : file_(file) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() {
    const png_error_ptr report = [](png_structp png, png_const_charp what) {
      static_cast<DecoderErrors*>(png_get_error_ptr(png))->raise(what);
    };
    const png_rw_ptr read = [](png_structp png, png_bytep target, size_t count) {
      PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
      if (count > 0) self.errors_.read(self.file_, self.offset_, target, static_cast<int64_t>(count));
    };
    errors_.guard("PNG", [&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, &errors_, report, [](png_structp, png_const_charp) {});
      if (png_ != nullptr) info_ = png_create_info_struct(png_);
      if (info_ == nullptr) throw std::bad_alloc();
      png_set_read_fn(png_, this, read);
      // Text chunks can unpack to gigabytes, and nothing here reads them.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER,
                                  reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0tEXt\0iCCP\0sPLT"), 5);
      png_read_info(png_, info_);
    });
  }

  ImageSize size() const override { return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)}; }

  /// libpng would reach a block that follows the pixels only after they have been turned.
  std::string exif() const override {
    constexpr int64_t kSignatureBytes = 8;
    constexpr int64_t kChunkHeadBytes = 8;
    constexpr int64_t kCrcBytes = 4;
    constexpr int64_t kMostExifBytes = 1 << 16;  // all that a JPEG can hold
    for (int64_t at = kSignatureBytes; at + kChunkHeadBytes <= file_.size_bytes();) {
      const std::string head = file_.read(at, kChunkHeadBytes);
      const int64_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(head.data()));
      at += kChunkHeadBytes;
      if (head.ends_with("IEND") || length > file_.size_bytes() - at) break;
      if (head.ends_with("eXIf")) return file_.read(at, std::min(length, kMostExifBytes));
      at += length + kCrcBytes;
    }
    return "";
  }

  int64_t start(int64_t /*most_shrinking*/, const std::string& scratch_directory) override {
    errors_.guard("PNG", [&] {
      png_set_expand(png_);
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER);
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int64_t height = size().height;
    row_bytes_ = png_get_rowbytes(png_, info_);
    rows_ = std::make_unique<RowStore>(passes_ > 1 ? height : 1, row_bytes_, scratch_directory);
    // No row of an interlaced image is complete before the last pass.
    for (int64_t k = 0; passes_ > 1 && k < passes_ * height; ++k) {
      const bool is_in_pass = PNG_ROW_IN_INTERLACE_PASS(k % height, k / height) != 0;
      read_row(is_in_pass ? rows_->window(k % height, 1, true) : nullptr);
    }
    return 1;
  }

  DType type() const override { return png_get_bit_depth(png_, info_) == 16 ? DType::UInt16 : DType::UInt8; }

  std::span<const uint8_t> next_row() override {
    uint8_t* row = rows_->window(passes_ > 1 ? rows_given_++ : 0, 1, false);
    if (passes_ == 1) read_row(row);
    if (type() == DType::UInt16) {
      auto* samples = reinterpret_cast<uint16_t*>(row);
      lay_on_white({samples, row_bytes_ / 2}, samples);
    } else {
      lay_on_white({row, row_bytes_}, Alpha::Straight, row);
    }
    return {row, row_bytes_ / 4 * 3};
  }

 private:
  void read_row(uint8_t* row) {
    errors_.guard("PNG", [&] { png_read_row(png_, row, nullptr); });
  }

  const File& file_;
  int64_t offset_ = 0;
  DecoderErrors errors_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  int passes_ = 1;
  size_t row_bytes_ = 0;
  size_t rows_given_ = 0;
  std::unique_ptr<RowStore> rows_;  ///< RGBA.
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(const File& file) {
  auto decoder = std::make_unique<PngDecoder>(file);
  decoder->read_header();
  return decoder;
}

}  // namespace regio::data
