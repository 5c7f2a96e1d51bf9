#include "csv_layout.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "csv_numbers.hpp"
#include "fail.hpp"

namespace regio::data {
namespace {

constexpr size_t kSampleRows = 40;
constexpr size_t kSampleCells = 100'000;
constexpr size_t kLeastSampleRows = 4;

bool is_text(const std::string& cell) { return !cell.empty() && !parse_number(cell); }

/// Without the empty cells at its end, which spreadsheets add.
size_t width_of(const CsvRow& row) {
  size_t width = row.cells.size();
  while (width > 0 && row.cells[width - 1].empty()) --width;
  return width;
}

/// The first rows as one delimiter splits them.
struct Sample {
  char delimiter = ',';
  std::vector<CsvRow> rows;
  size_t width = 1;    ///< The commonest.
  size_t regular = 0;  ///< Rows of that width.
  size_t numbers = 0;
  size_t cells = 0;

  /// The right delimiter gives rows of one width, and leaves numbers rather than pieces such as "5;2".
  double merit() const {
    if (width < 2) return 0;
    return static_cast<double>(regular) / static_cast<double>(rows.size()) +
           static_cast<double>(numbers) / static_cast<double>(cells);
  }
};

Sample sample_with(char delimiter, const std::shared_ptr<const File>& file, int64_t max_row_bytes) {
  Sample sample{delimiter};
  std::map<size_t, size_t> rows_by_width;
  CsvReader reader(file, delimiter, max_row_bytes);
  for (CsvRow row;
       sample.rows.size() < (sample.cells < kSampleCells ? kSampleRows : kLeastSampleRows) && reader.next(row);) {
    const size_t width = width_of(row);
    ++rows_by_width[width];
    sample.cells += width;
    sample.numbers +=
        std::count_if(row.cells.begin(), row.cells.end(), [](auto& cell) { return parse_number(cell).has_value(); });
    sample.rows.push_back(std::move(row));
  }
  for (const auto& [width, count] : rows_by_width) {
    if (count < sample.regular && sample.width > 1) continue;  // titles are one cell wide, and may outnumber the data
    sample.width = width;
    sample.regular = count;
  }
  return sample;
}

Sample best_sample(const std::shared_ptr<const File>& file, int64_t max_row_bytes) {
  std::optional<Sample> best;
  std::exception_ptr failure;
  for (const char delimiter : {';', '\t', ',', '|', ' '}) {
    if (delimiter == ' ' && best && best->merit() > 1) break;
    try {
      Sample sample = sample_with(delimiter, file, max_row_bytes);
      if (!best || sample.merit() > best->merit()) best = std::move(sample);
    } catch (const Error&) {  // a quote may only seem unclosed under the wrong delimiter
      if (!failure) failure = std::current_exception();
    }
  }
  if (!best || (failure && best->merit() <= 1)) std::rethrow_exception(failure);
  return *std::move(best);
}

/// pandas calls unnamed columns 0, 1, 2 and so on.
bool counts_columns(const CsvRow& row, size_t width) {
  const size_t first = row.cells[0].empty() ? 1 : 0;
  size_t count = 0;
  while (first + count < width && row.cells[first + count] == std::to_string(count)) ++count;
  return count >= 4 && first + count + 1 >= width;
}

}  // namespace

CsvLayout find_csv_layout(const std::shared_ptr<const File>& file, int64_t max_row_bytes) {
  const Sample sample = best_sample(file, max_row_bytes);
  const std::vector<CsvRow>& rows = sample.rows;
  if (rows.empty()) fail("it is empty: it holds no examples");
  if (sample.numbers == 0) {
    fail(rows.size() == 1 ? ErrorKind::Invalid : ErrorKind::Unsupported,
         "it holds no examples: line {} and those after it have no numbers{}", rows[0].line,
         rows.size() == 1 ? "" : ". Text must be turned into token ids first, and numbers need plain digits");
  }
  CsvLayout layout{sample.delimiter};
  for (size_t column = 0; column < sample.width; ++column) {
    const auto holds = [&](bool text) {
      return std::count_if(rows.begin(), rows.end(), [&](const CsvRow& row) {
        return width_of(row) == sample.width && !row.cells[column].empty() && is_text(row.cells[column]) == text;
      });
    };
    layout.holds_text.push_back(holds(true) > holds(false) + (rows.size() > 1 ? 1 : 0));  // one may be the header
  }

  // Titles and headers have words where the data has numbers. One stray word in a row of numbers is an error instead.
  const auto is_heading = [&](const CsvRow& row) {
    size_t words = 0;
    size_t numbers = 0;
    for (size_t column = 0; column < width_of(row); ++column) {
      const std::string& cell = row.cells[column];
      if (width_of(row) == sample.width && layout.holds_text[column]) continue;
      if (!is_missing(cell)) ++(is_text(cell) ? words : numbers);
    }
    const bool is_title = width_of(row) < sample.width && is_text(row.cells[0]) && !layout.holds_text[0];
    return words > numbers || is_title || (&row == &rows[0] && counts_columns(row, width_of(row)));
  };
  const auto data = std::find_if_not(rows.begin(), rows.end(), is_heading);
  if (data == rows.end()) fail("it holds no examples: no row of numbers follows line {}", rows[0].line);
  layout.first_line = data->line;

  // The header is the heading that names the most columns: a title above it and units below it name fewer.
  const CsvRow* header = nullptr;
  size_t most_names = std::min<size_t>(1, sample.width - 1);
  for (auto row = rows.begin(); row != data; ++row) {
    std::set<std::string_view> names(row->cells.begin(), row->cells.end());
    names.erase("");
    if (names.size() > most_names || (header == nullptr && width_of(*row) >= sample.width)) {
      header = &*row;
      most_names = names.size();
    }
  }
  if (header != nullptr && width_of(*header) < sample.width && header != &data[-1]) header = nullptr;
  layout.has_header = header != nullptr;
  const size_t width = layout.has_header ? width_of(*header) : sample.width;
  for (size_t column = 0; column < width; ++column) {
    layout.names.push_back(layout.has_header ? as_utf8(header->cells[column]) : std::to_string(column + 1));
  }
  layout.holds_text.resize(width);
  if (layout.has_header) {
    std::string& first = layout.names[0];
    if (first.starts_with("# ")) first.erase(0, 2);  // NumPy's savetxt
    layout.has_index = first.empty() || first == "Unnamed: 0";
  }
  return layout;
}

}  // namespace regio::data
