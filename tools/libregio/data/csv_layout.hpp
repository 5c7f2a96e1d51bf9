// Working out how a CSV file is laid out, from its first rows.
#pragma once

#include "csv_reader.hpp"

namespace regio::data {

struct CsvLayout {
  char delimiter = ',';
  int64_t first_line = 1;  ///< Of the data, below any title and header.
  bool has_header = false;
  std::vector<std::string> names;  ///< Of each column; its number, from 1, without a header.
  bool has_index = false;          ///< The first column numbers the rows, as pandas and R write it.
  std::vector<bool> holds_text;    ///< Whether most of a column's first cells are no numbers.
};

/// What tells a header that is mostly numbers, such as wavelengths, from a row of data.
struct ExpectedNames {
  std::vector<std::string> any;  ///< One of these is enough, in any case.
  std::vector<std::string> all;  ///< Or all of these.
};

/// Of a table of numbers.
CsvLayout find_csv_layout(const std::shared_ptr<const File>& file, const Options& options,
                          const ExpectedNames& expected);

bool is_text_column(const std::string& name);
/// Of a table whose header names a column of text or of prompts; otherwise nothing. `holds_text` stays empty.
/// Any `columns`, in lower case, are sought instead.
std::optional<CsvLayout> find_text_layout(const std::shared_ptr<const File>& file, const Options& options,
                                          std::span<const char* const> columns = {});

}  // namespace regio::data
