// Splitting a delimited text file into cells.
#pragma once

#include <vector>

#include "regio/files.hpp"

namespace regio::data {

/// A file's text as UTF-8, with every kind of line end as '\n'. It may be stored as UTF-16.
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
  enum class Encoding { Bytes, Utf16Little, Utf16Big };
  bool refill();
  void append(uint32_t unit);

  std::shared_ptr<const File> file_;
  Encoding encoding_ = Encoding::Bytes;
  int64_t offset_bytes_ = 0;
  std::string text_;
  size_t position_ = 0;
  uint32_t previous_unit_ = 0;
};

struct CsvRow {
  std::vector<std::string> cells;  ///< Without quotes and outer spaces.
  int64_t line = 0;                ///< Where it starts, from 1.
};

class CsvReader {
 public:
  /// A space as the delimiter stands for any run of spaces.
  CsvReader(std::shared_ptr<const File> file, char delimiter, int64_t max_row_bytes)
      : text_(std::move(file)), delimiter_(delimiter), max_row_bytes_(max_row_bytes) {}

  /// Reads the next row that has a cell which is not empty.
  bool next(CsvRow& row);

 private:
  bool read_row(CsvRow& row);
  void read_quoted(std::string& cell, int64_t first_line);
  int take();

  TextReader text_;
  char delimiter_;
  int64_t max_row_bytes_;
  int64_t row_bytes_ = 0;
  int64_t line_ = 1;
};

/// `text` if it is UTF-8; otherwise it is taken for Windows-1252 and converted.
std::string as_utf8(const std::string& text);

}  // namespace regio::data
