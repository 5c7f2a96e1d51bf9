#include "csv_reader.hpp"

#include <algorithm>
#include <utility>

#include "fail.hpp"

namespace regio::data {
namespace {

void trim(std::string& cell) {
  constexpr std::string_view kBlanks[] = {" ", "\t", "\xC2\xA0"};  // the last is the no-break space
  std::string_view kept = cell;
  for (size_t before = 0; kept.size() != std::exchange(before, kept.size());) {
    for (const std::string_view blank : kBlanks) {
      if (kept.starts_with(blank)) kept.remove_prefix(blank.size());
      if (kept.ends_with(blank)) kept.remove_suffix(blank.size());
    }
  }
  if (kept.size() != cell.size()) cell = std::string(kept);
}

}  // namespace

int CsvReader::take() {
  const int byte = text_.take();
  if (byte == '\n') {
    ++line_;
  } else if (byte != TextReader::kEnd && ++row_bytes_ > max_row_bytes_) {
    fail(ErrorKind::Limit, "line {} is longer than the limit of {} bytes", line_, max_row_bytes_);
  }
  return byte;
}

void CsvReader::read_quoted(std::string& cell, int64_t first_line) {
  while (true) {
    const int byte = take();
    if (byte == TextReader::kEnd) fail("line {} opens a quote that is never closed", first_line);
    if (byte == '"') {
      if (text_.peek() != '"') return;
      take();
    }
    cell += static_cast<char>(byte);
  }
}

bool CsvReader::read_row(CsvRow& row) {
  if (text_.peek() == TextReader::kEnd) return false;
  row.line = line_;
  row.cells.assign(1, "");
  row.quoted.clear();
  row_bytes_ = 0;
  for (int byte = take(); byte != '\n' && byte != TextReader::kEnd; byte = take()) {
    std::string& cell = row.cells.back();
    if (byte == ' ' && cell.empty()) continue;
    if (byte == delimiter_) {
      row.cells.emplace_back();
    } else if (byte == '"' && cell.empty()) {
      read_quoted(cell, row.line);
      row.quoted.push_back(row.cells.size() - 1);
    } else {
      cell += static_cast<char>(byte);
    }
  }
  for (std::string& cell : row.cells) trim(cell);
  return true;
}

bool CsvReader::next(CsvRow& row) {
  while (read_row(row)) {
    if (std::any_of(row.cells.begin(), row.cells.end(), [](const std::string& cell) { return !cell.empty(); }))
      return true;
  }
  return false;
}

}  // namespace regio::data
