// Splitting a delimited text file into cells.
#pragma once

#include <vector>

#include "regio/data.hpp"
#include "text_reader.hpp"

namespace regio::data {

struct CsvRow {
  std::vector<std::string> cells;  ///< Without quotes and outer spaces.
  int64_t line = 0;                ///< Where it starts, from 1.
  std::vector<size_t> quoted;      ///< The cells that were in quotes.

  /// Whether it starts as NumPy's headers and footers do.
  bool is_comment() const { return cells[0] == "#" || cells[0].starts_with("# "); }
};

class CsvReader {
 public:
  /// A space as the delimiter stands for any run of spaces.
  CsvReader(std::shared_ptr<const File> file, char delimiter, const Options& options)
      : text_(std::move(file), options.encoding), delimiter_(delimiter), max_row_bytes_(options.max_row_bytes) {}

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

}  // namespace regio::data
