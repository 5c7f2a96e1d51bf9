#include <algorithm>
#include <array>
#include <cstdio>
#include <list>

#include "image_decoder.hpp"
#include "row_store.hpp"

// After <cstdio>, which it needs but does not include.
#include <jpeglib.h>
// After <jpeglib.h>, whose settings number the messages.
#include <jerror.h>

namespace regio::data {
namespace {

/// Encoders write about ten. Each costs a pass over the image, so thousands would take minutes.
constexpr int kMostScans = 200;
constexpr std::string_view kExifMark("Exif\0\0", 6);

class JpegDecoder : public ImageDecoder {
 public:
  explicit JpegDecoder(const File& file) : file_(file) {
    info_.err = jpeg_std_error(&manager_);
    info_.client_data = this;
    manager_.error_exit = report;
    manager_.emit_message = [](j_common_ptr info, int level) {
      // Cameras leave stray bytes and odd versions in good files. Other warnings mean that pixels are missing.
      const int code = info->err->msg_code;
      if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
          code != JWRN_NOT_SEQUENTIAL) {
        report(info);
      }
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (self(info).info_.input_scan_number > kMostScans) self(info).errors_.raise("it has too many scans");
    };
    source_.init_source = source_.term_source = [](j_decompress_ptr) {};
    source_.resync_to_restart = jpeg_resync_to_restart;
    source_.fill_input_buffer = [](j_decompress_ptr info) -> boolean {
      self(info).refill();
      return TRUE;
    };
    source_.skip_input_data = [](j_decompress_ptr info, long count) {
      JpegDecoder& decoder = self(info);
      decoder.offset_ += std::max(0L, count) - static_cast<int64_t>(decoder.source_.bytes_in_buffer);
      decoder.source_.bytes_in_buffer = 0;
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() override { jpeg_destroy_decompress(&info_); }

  void read_header() {
    errors_.guard("JPEG", [&] {
      jpeg_create_decompress(&info_);
      info_.src = &source_;
      info_.progress = &progress_;
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
  }

  ImageSize size() const override { return {info_.image_height, info_.image_width}; }

  std::string exif() const override {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (block.starts_with(kExifMark)) return std::string(block.substr(kExifMark.size()));
    }
    return "";
  }

  int64_t start(int64_t most_shrinking, const std::string& scratch_directory) override {
    scratch_directory_ = scratch_directory;
    info_.mem->request_virt_barray = new_blocks;
    info_.mem->access_virt_barray = rows_of_blocks;
    info_.scale_num = 1;
    info_.scale_denom = most_shrinking >= 8 ? 8 : most_shrinking >= 4 ? 4 : most_shrinking >= 2 ? 2 : 1;
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    errors_.guard("JPEG", [&] { jpeg_start_decompress(&info_); });
    row_.resize(size_t{4} * info_.output_width);
    return info_.scale_denom;
  }

  std::span<const uint8_t> next_row() override {
    JSAMPROW row = row_.data();
    errors_.guard("JPEG", [&] { jpeg_read_scanlines(&info_, &row, 1); });
    if (info_.out_color_space == JCS_CMYK) inks_to_rgb();
    return {row_.data(), size_t{3} * info_.output_width};
  }

 private:
  /// A progressive file fills in all its coefficients scan by scan. libjpeg would hold them, at 3 to 6 bytes a pixel.
  struct Blocks {
    RowStore rows;
    std::vector<JBLOCKROW> window;
  };

  static jvirt_barray_ptr new_blocks(j_common_ptr info, int /*pool*/, boolean /*zeroes*/, JDIMENSION width,
                                     JDIMENSION height, JDIMENSION /*most_rows*/) {
    JpegDecoder& decoder = self(info);
    decoder.errors_.attempt([&] {
      decoder.blocks_.push_back({RowStore(height, width * int64_t{sizeof(JBLOCK)}, decoder.scratch_directory_)});
    });
    return reinterpret_cast<jvirt_barray_ptr>(&decoder.blocks_.back());
  }

  static JBLOCKARRAY rows_of_blocks(j_common_ptr info, jvirt_barray_ptr array, JDIMENSION first, JDIMENSION count,
                                    boolean writes) {
    Blocks& blocks = *reinterpret_cast<Blocks*>(array);
    self(info).errors_.attempt([&] {
      uint8_t* start = blocks.rows.window(first, count, writes != 0);
      blocks.window.resize(count);
      for (JDIMENSION k = 0; k < count; ++k)
        blocks.window[k] = reinterpret_cast<JBLOCKROW>(start + k * blocks.rows.row_bytes());
    });
    return blocks.window.data();
  }

  template <class Info>
  static JpegDecoder& self(Info* info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  static void report(j_common_ptr info) {
    char message[JMSG_LENGTH_MAX];
    info->err->format_message(info, message);
    self(info).errors_.raise(message);
  }

  void refill() {
    const int64_t count = std::clamp<int64_t>(file_.size_bytes() - offset_, 0, std::ssize(buffer_));
    errors_.read(file_, offset_, buffer_.data(), count);
    source_.next_input_byte = buffer_.data();
    source_.bytes_in_buffer = count;
  }

  void inks_to_rgb() {
    const int inversion = info_.saw_Adobe_marker != 0 ? 0 : 255;  // Adobe stores the light that each ink leaves
    for (size_t x = 0; x < info_.output_width; ++x) {
      const int left_by_black = row_[4 * x + 3] ^ inversion;
      for (size_t c = 0; c < 3; ++c) row_[3 * x + c] = ((row_[4 * x + c] ^ inversion) * left_by_black + 127) / 255;
    }
  }

  const File& file_;
  int64_t offset_ = 0;
  std::array<JOCTET, 32 << 10> buffer_{};
  std::vector<uint8_t> row_;
  std::string scratch_directory_;
  std::list<Blocks> blocks_;
  DecoderErrors errors_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr manager_{};
  jpeg_source_mgr source_{};
  jpeg_progress_mgr progress_{};
};

}  // namespace

std::unique_ptr<ImageDecoder> open_jpeg(const File& file) {
  auto decoder = std::make_unique<JpegDecoder>(file);
  decoder->read_header();
  return decoder;
}

}  // namespace regio::data
