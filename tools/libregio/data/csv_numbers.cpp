#include "csv_numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>

#include "fail.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

constexpr std::string_view kMinusSign = "\xE2\x88\x92";

/// Such as "12,345", but not "0,345" or "1234,567".
bool may_mark_thousands(std::string_view cell, size_t mark) {
  const size_t first = cell.find_first_of("0123456789");
  return first < mark && mark - first <= 3 && cell[first] != '0' && cell.size() == mark + 4 &&
         cell.find_first_of("eE") == std::string_view::npos;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  double value = 0;
  const auto parses = [&value](std::string_view digits) {
    const auto [end, error] = fast_float::from_chars(digits.data(), digits.data() + digits.size(), value);
    return error == std::errc() && end == digits.data() + digits.size();
  };
  if (parses(cell)) return value;
  std::string respelled = lower_case(cell);
  if (respelled == "true" || respelled == "false") return respelled == "true" ? 1 : 0;
  if (respelled.starts_with(kMinusSign)) respelled.erase(0, kMinusSign.size() - 1).front() = '-';
  std::replace(respelled.begin(), respelled.end(), ',', '.');
  return parses(respelled) ? std::optional(value) : std::nullopt;
}

bool is_missing(std::string_view cell) {
  constexpr std::string_view kMarks[] = {"", "na", "n/a", "#n/a", "nan", "null", "?"};
  return cell.size() <= 4 && std::find(std::begin(kMarks), std::end(kMarks), lower_case(cell)) != std::end(kMarks);
}

bool is_missing_label(std::string_view cell) {
  constexpr std::string_view kMarks[] = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"};
  return std::find(std::begin(kMarks), std::end(kMarks), cell) != std::end(kMarks);
}

void DecimalMarks::see(const std::string& cell, int64_t line) {
  const size_t at = cell.find_first_of(".,");
  if (at == std::string::npos) return;
  if (mark_ == 0) {
    mark_ = cell[at];
    first_ = cell;
    first_line_ = line;
  }
  if (cell[at] != mark_) {
    fail("\"{}\" has another decimal mark than \"{}\" in line {}. Save the numbers without marks of thousands", cell,
         first_, first_line_);
  }
  certain_ = certain_ || !may_mark_thousands(cell, at);
}

void DecimalMarks::require_certain(char delimiter) const {
  if (mark_ == 0 || certain_ || (mark_ == '.' && delimiter != ';')) return;
  fail(
      "line {}: the mark in \"{}\" may be one of decimals or thousands. Save the table with commas between cells, "
      "decimal points and no marks of thousands",
      first_line_, first_);
}

}  // namespace regio::data
