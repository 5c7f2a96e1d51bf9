#include "csv_reader.hpp"

#include <algorithm>
#include <utility>

#include "fail.hpp"
#include "words.hpp"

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

/// Such as "```csv".
bool is_fence(const CsvRow& row) {
  const std::string& cell = row.cells[0];
  return row.cells.size() == 1 && row.quoted.empty() && cell.starts_with("```") &&
         cell.find_first_not_of("abcdefghijklmnopqrstuvwxyz", cell.find_first_not_of('`')) == std::string::npos;
}

[[noreturn]] void fail_as_stray(int64_t line, const std::string& what) {
  fail("line {} opens a quote that {}. If that mark is text, double it, and put quotes around its cell", line, what);
}

}  // namespace

CsvReader CsvReader::again(bool quotes_cells) const {
  CsvReader reader(file_, delimiter_, options_);
  reader.quotes_cells_ = quotes_cells;
  return reader;
}

bool CsvReader::quotes_cells() {
  if (!quotes_cells_) quotes_cells_ = delimiter_ != '\t' || line_ == 1 || !is_unquoted_corpus();
  return *quotes_cells_;
}

/// Many tab-separated corpora quote nothing. Their quotation marks break the rules of quoting, and each line is a row.
bool CsvReader::is_unquoted_corpus() const {
  CsvRow row;
  try {
    CsvReader quoting = again(true);
    while (!quoting.saw_stray_quote_ && quoting.read_row(row)) {
    }
    if (!quoting.saw_stray_quote_) return false;
  } catch (const Error&) {  // any other fault than a quote comes again below
  }
  std::set<size_t> widths;
  for (CsvReader plain = again(false); widths.size() < 2 && plain.next(row);) {
    if (row.line >= line_) widths.insert(row.cells.size());
  }
  return widths.size() == 1 && *widths.begin() > 1;
}

/// Whether a quoted cell is rather several rows, between two stray marks: each of its lines is as wide as the row.
/// Prose holds commas by chance, so there the lines must also repeat what other rows have in some column, as labels do.
bool CsvReader::holds_rows(const CsvRow& row, size_t column) {
  const size_t width = row.cells.size();
  const std::string& cell = row.cells[column];
  if (width < 2 || cell.find('\n') == std::string::npos) return false;
  std::string joined;
  for (const std::string& each : row.cells) joined += each + delimiter_;
  joined.pop_back();
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : split(joined, '\n')) {
    if (!line.empty() && lines.emplace_back(split(line + delimiter_, delimiter_)).size() != width) return false;
  }
  if (lines.size() < 2 || delimiter_ == '\t') return lines.size() > 1;

  if (usual_cells_.empty()) {
    constexpr size_t kMostCells = 10'000;
    CsvReader reader = again(true);
    CsvRow other;
    for (size_t seen = 0; seen < kMostCells && reader.read_row(other); seen += other.cells.size()) {
      for (size_t at = 0; at < other.cells.size(); ++at) usual_cells_.emplace(at, other.cells[at]);
    }
  }
  for (size_t at = 0; at < width; ++at) {
    const auto is_usual = [&](std::vector<std::string>& line) {
      trim(line[at]);
      return !line[at].empty() && usual_cells_.contains({at, line[at]});
    };
    if (at != column && std::all_of(lines.begin(), lines.end(), is_usual)) return true;
  }
  return false;
}

int CsvReader::take() {
  const int byte = text_.take();
  if (byte == '\n') {
    ++line_;
  } else if (byte != TextReader::kEnd && ++row_bytes_ > options_.max_row_bytes) {
    fail(ErrorKind::Limit, "line {} is longer than the limit of {} bytes", line_, options_.max_row_bytes);
  }
  return byte;
}

void CsvReader::read_quoted(CsvRow& row) {
  const int64_t first_line = line_;
  std::string& cell = row.cells.back();
  std::string written = "\"";
  while (true) {
    const int byte = take();
    if (byte == TextReader::kEnd) fail_as_stray(first_line, "is never closed");
    written += static_cast<char>(byte);
    if (byte == '"') {
      if (text_.peek() != '"') break;
      written += static_cast<char>(take());
    }
    cell += static_cast<char>(byte);
  }
  std::string rest;
  while (text_.peek() != delimiter_ && text_.peek() != '\n' && text_.peek() != TextReader::kEnd) {
    rest += static_cast<char>(take());
  }
  written += rest;
  trim(rest);
  if (rest.empty()) return row.quoted.push_back(row.cells.size() - 1);
  if (line_ > first_line) fail_as_stray(first_line, fmt::format("ends in the middle of a cell of line {}", line_));
  // The marks are text, as in: "Never," she said.
  cell = written;
  saw_stray_quote_ = true;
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
    } else if (byte == '"' && cell.empty() && quotes_cells()) {
      read_quoted(row);
    } else {
      cell += static_cast<char>(byte);
    }
  }
  for (std::string& cell : row.cells) trim(cell);
  return true;
}

bool CsvReader::next(CsvRow& row) {
  while (read_row(row)) {
    if (std::all_of(row.cells.begin(), row.cells.end(), [](const std::string& cell) { return cell.empty(); })) continue;
    if (fences_ == 2)
      fail("line {} follows the Markdown fence that closes the table. Remove it, or the fences", row.line);
    if (is_fence(row)) {
      ++fences_;
      continue;
    }
    if (std::any_of(row.quoted.begin(), row.quoted.end(), [&](size_t column) { return holds_rows(row, column); })) {
      fail_as_stray(row.line, "runs over lines which look like rows");
    }
    return true;
  }
  return false;
}

}  // namespace regio::data
