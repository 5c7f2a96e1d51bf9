// Splitting a delimited text file into cells.
#pragma once

#include <set>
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

/// Reads RFC 4180, and sees to it that a quotation mark which is only text joins no rows.
class CsvReader {
 public:
  /// A space as the delimiter stands for any run of spaces.
  CsvReader(std::shared_ptr<const File> file, char delimiter, const Options& options)
      : file_(std::move(file)), options_(options), text_(file_, options.encoding), delimiter_(delimiter) {}

  /// Reads the next row that has a cell which is not empty. The fences of a Markdown code block are no rows.
  bool next(CsvRow& row);

 private:
  /// A cell's column and text.
  using Cell = std::pair<size_t, std::string>;

  /// A reader of the same file from its start.
  CsvReader again(bool quotes_cells) const;
  bool quotes_cells();
  bool is_unquoted_corpus() const;
  bool holds_rows(const CsvRow& row, size_t column);
  bool read_row(CsvRow& row);
  void read_quoted(CsvRow& row);
  int take();

  std::shared_ptr<const File> file_;
  Options options_;
  TextReader text_;
  char delimiter_;
  int64_t row_bytes_ = 0;
  int64_t line_ = 1;
  int fences_ = 0;
  bool saw_stray_quote_ = false;
  std::optional<bool> quotes_cells_;  ///< Found out at the first quote.
  std::set<Cell> usual_cells_;        ///< Those of the first rows, read when first needed.
};

}  // namespace regio::data
