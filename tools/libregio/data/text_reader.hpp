// A text file's characters.
#pragma once

#include "regio/files.hpp"

struct UConverter;

namespace regio::data {

/// A file's text as UTF-8, with every kind of line end as '\n'. Bytes that do not decode are an error.
class TextReader {
 public:
  static constexpr int kEnd = -1;

  /// A byte-order mark comes before `encoding`, which is UTF-8 if empty.
  TextReader(std::shared_ptr<const File> file, const std::string& encoding);
  int peek() { return position_ < text_.size() || refill() ? static_cast<uint8_t>(text_[position_]) : kEnd; }
  int take() {
    const int byte = peek();
    position_ += byte == kEnd ? 0 : 1;
    return byte;
  }

 private:
  bool refill();
  /// False if it stopped at bytes that do not decode; `piece` then holds the text before them.
  bool decode_piece(std::string& piece);

  std::shared_ptr<const File> file_;
  std::string encoding_;
  std::shared_ptr<UConverter> decoder_;
  int64_t offset_bytes_ = 0;
  std::string text_;
  size_t position_ = 0;
  int64_t last_line_ = 1;  ///< The one in which the decoded text ends.
  bool after_return_ = false;
};

/// All of a small file.
std::string read_text(const std::string& path, const std::string& encoding);

}  // namespace regio::data
