// Numbers as spreadsheets write them, whatever the process's locale.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace regio::data {

/// Reads "-1.5e3", "+2", "1,5", "TRUE" or "nan". A comma counts as a decimal mark; no mark of thousands is accepted.
std::optional<double> parse_number(std::string_view cell);

/// Whether the cell is empty or says that a value is missing, as "NA" does.
bool is_missing(std::string_view cell);
/// The same among words, where only the exact marks of R, pandas and spreadsheets count: "Na" is sodium.
bool is_missing_label(std::string_view cell);

/// Sees to it that the numbers of one file agree on their decimal mark, since "1,234" alone has two readings.
class DecimalMarks {
 public:
  /// `cell` is a number. Throws if its mark differs from an earlier one.
  void see(const std::string& cell, int64_t line);
  /// Throws if every mark might as well be one of thousands. A point is doubted only between semicolons, which are the
  /// habit of the countries that group digits by it.
  void require_certain(char delimiter) const;

 private:
  char mark_ = 0;
  bool certain_ = false;
  std::string first_;
  int64_t first_line_ = 0;
};

}  // namespace regio::data
