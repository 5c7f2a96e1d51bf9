// A text file's characters.
#pragma once

#include "regio/files.hpp"

struct UConverter;

namespace regio::data {

/// A file's text as UTF-8, with every kind of line end as '\n'. ICU tells its encoding and decodes it.
class TextReader {
 public:
  static constexpr int kEnd = -1;

  explicit TextReader(std::shared_ptr<const File> file);
  int peek() { return position_ < text_.size() || refill() ? static_cast<uint8_t>(text_[position_]) : kEnd; }
  int take() {
    const int byte = peek();
    position_ += byte == kEnd ? 0 : 1;
    return byte;
  }

 private:
  bool refill();
  std::string decode_piece();

  std::shared_ptr<const File> file_;
  std::shared_ptr<UConverter> decoder_;
  int64_t offset_bytes_ = 0;
  std::string text_;
  size_t position_ = 0;
  bool after_return_ = false;
};

}  // namespace regio::data
