#include "csv_layout.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "csv_numbers.hpp"
#include "fail.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

constexpr size_t kSampleRows = 40;
constexpr size_t kSampleCells = 100'000;
constexpr size_t kLeastSampleRows = 4;
constexpr size_t kMostTitleRows = 10;  ///< Above the header of a table of text.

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
  bool ends_in_text_header = false;

  /// The right delimiter gives rows of one width, and leaves numbers rather than pieces such as "5;2": at most 2.
  double merit() const {
    // Prose holds every delimiter, so only its header counts. A lone column is taken to be quoted for commas.
    if (ends_in_text_header) return 2 + static_cast<double>(rows.back().cells.size()) + (delimiter == ',' ? 0.5 : 0);
    if (width < 2) return 0;
    return static_cast<double>(regular) / static_cast<double>(rows.size()) +
           static_cast<double>(numbers) / static_cast<double>(cells);
  }
};

bool names_text(const std::string& cell) {
  const std::string name = lower_case(cell);
  return is_text_column(name) || std::ranges::count(hints::kChatColumns, name) > 0 ||
         std::ranges::count(hints::kAnchorColumns, name) > 0 || std::ranges::count(hints::kPositiveColumns, name) > 0 ||
         std::ranges::any_of(hints::kTextPairs, [&](const auto& pair) { return name == pair.first; });
}

/// Whether a cell makes its row the header of a table of text. Empty for a table of numbers.
using Sought = std::function<bool(const std::string& cell)>;

Sample sample_with(char delimiter, const std::shared_ptr<const File>& file, const Options& options,
                   const Sought& sought) {
  Sample sample{delimiter};
  std::map<size_t, size_t> rows_by_width;
  CsvReader reader(file, delimiter, options);
  for (CsvRow row;
       sample.rows.size() < (sample.cells < kSampleCells ? kSampleRows : kLeastSampleRows) && reader.next(row);) {
    const size_t width = width_of(row);
    ++rows_by_width[width];
    sample.cells += width;
    sample.numbers +=
        std::count_if(row.cells.begin(), row.cells.end(), [](auto& cell) { return parse_number(cell).has_value(); });
    sample.ends_in_text_header = sought && delimiter != ' ' && sample.rows.size() <= kMostTitleRows &&
                                 std::any_of(row.cells.begin(), row.cells.end(), sought);
    sample.rows.push_back(std::move(row));
    if (sample.ends_in_text_header) break;
  }
  for (const auto& [width, count] : rows_by_width) {
    if (count < sample.regular && sample.width > 1) continue;  // titles are one cell wide, and may outnumber the data
    sample.width = width;
    sample.regular = count;
  }
  return sample;
}

Sample best_sample(const std::shared_ptr<const File>& file, const Options& options, const Sought& sought) {
  std::optional<Sample> best;
  std::exception_ptr failure;
  for (const char delimiter : {';', '\t', ',', '|', ' '}) {
    if (delimiter == ' ' && best && best->merit() > 1) break;
    try {
      Sample sample = sample_with(delimiter, file, options, sought);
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

/// Whether most of a column's cells are no numbers. Among numbers, a mark such as "NA" is neither.
bool mostly_text(const Sample& sample, size_t column) {
  size_t words = 0;
  size_t marks = 0;
  size_t numbers = 0;
  for (const CsvRow& row : sample.rows) {
    if (width_of(row) != sample.width || row.cells[column].empty()) continue;
    const std::string& cell = row.cells[column];
    if (is_missing(cell)) {
      ++marks;
    } else {
      ++(is_text(cell) ? words : numbers);
    }
  }
  const size_t header = sample.rows.size() > 1 ? 1 : 0;
  if (numbers == 0 && words > 0) words += marks;
  return words > numbers + header;
}

/// A word that comes again in its column is a class, such as "target", and no name.
bool has_expected_names(const CsvRow& row, const Sample& sample, const ExpectedNames& expected) {
  for (size_t column = 0; column < row.cells.size(); ++column) {
    const std::string& cell = row.cells[column];
    const auto names_it = [&](const std::string& name) { return case_folded(name) == case_folded(cell); };
    if (!is_text(cell) || std::none_of(expected.any.begin(), expected.any.end(), names_it)) continue;
    const auto holds_it = [&](const CsvRow& other) {
      return column < other.cells.size() && other.cells[column] == cell;
    };
    if (std::count_if(sample.rows.begin(), sample.rows.end(), holds_it) == 1) return true;
  }
  const std::set<std::string_view> cells(row.cells.begin(), row.cells.end());
  const auto is_there = [&](const std::string& name) { return cells.contains(name); };
  return &row == sample.rows.data() && expected.all.size() > 1 &&
         std::all_of(expected.all.begin(), expected.all.end(), is_there);
}

/// Takes the mark off the comments that lead the file, and counts them. A lone "#" may also name a column.
size_t uncomment(Sample& sample) {
  size_t count = 0;
  for (CsvRow& row : sample.rows) {
    if (!row.is_comment()) break;
    if (row.cells[0] != "#") {
      row.cells[0].erase(0, 2);
    } else if (sample.delimiter == ' ' && row.cells.size() > 1 && width_of(row) != sample.width) {
      row.cells.erase(row.cells.begin());
    }
    ++count;
  }
  return count;
}

/// Titles and headers have words where the data has numbers. One stray word in a row of numbers is an error instead.
bool is_heading(const CsvRow& row, const Sample& sample, const std::vector<bool>& holds_text) {
  const size_t width = width_of(row);
  size_t words = 0;
  size_t numbers = 0;
  for (size_t column = 0; column < width; ++column) {
    if (width == sample.width && holds_text[column]) continue;
    if (!is_missing(row.cells[column])) ++(is_text(row.cells[column]) ? words : numbers);
  }
  const bool is_title = width < sample.width && is_text(row.cells[0]) && !holds_text[0];
  return words > numbers || is_title || (&row == sample.rows.data() && counts_columns(row, width));
}

/// The heading that names the most columns: a title above it and units below it name fewer.
const CsvRow* header_among(std::span<const CsvRow> headings, const Sample& sample, const ExpectedNames& expected) {
  const CsvRow* header = nullptr;
  size_t most_names = std::min<size_t>(1, sample.width - 1);
  for (const CsvRow& row : headings) {
    if (width_of(row) == sample.width && has_expected_names(row, sample, expected)) return &row;
    std::set<std::string_view> names(row.cells.begin(), row.cells.end());
    names.erase("");
    const bool is_sentence = sample.delimiter == ' ' && width_of(row) > sample.width;
    if (!is_sentence && (names.size() > most_names || (header == nullptr && width_of(row) >= sample.width))) {
      header = &row;
      most_names = names.size();
    }
  }
  const bool is_title = header != nullptr && width_of(*header) < sample.width && header != &headings.back();
  return is_title ? nullptr : header;
}

}  // namespace

CsvLayout find_csv_layout(const std::shared_ptr<const File>& file, const Options& options,
                          const ExpectedNames& expected) {
  Sample sample = best_sample(file, options, nullptr);
  const std::vector<CsvRow>& rows = sample.rows;
  if (rows.empty()) fail("it is empty: it holds no examples");
  if (sample.numbers == 0) {
    fail(rows.size() == 1 ? ErrorKind::Invalid : ErrorKind::Unsupported,
         "it holds no examples: line {} and those after it have no numbers{}", rows[0].line,
         rows.size() == 1
             ? ""
             : ". Text needs a column called \"text\" and a model that takes token ids; numbers need plain digits");
  }
  const size_t comments = uncomment(sample);
  CsvLayout layout{sample.delimiter};
  for (size_t column = 0; column < sample.width; ++column) layout.holds_text.push_back(mostly_text(sample, column));

  const auto data = std::find_if_not(rows.begin() + comments, rows.end(), [&](const CsvRow& row) {
    return is_heading(row, sample, layout.holds_text) || has_expected_names(row, sample, expected);
  });
  if (data == rows.end()) fail("it holds no examples: no row of numbers follows line {}", rows[0].line);
  layout.first_line = data->line;

  const CsvRow* header = header_among({rows.data(), static_cast<size_t>(data - rows.begin())}, sample, expected);
  layout.has_header = header != nullptr;
  const size_t width = layout.has_header ? width_of(*header) : sample.width;
  for (size_t column = 0; column < width; ++column) {
    layout.names.push_back(layout.has_header ? header->cells[column] : std::to_string(column + 1));
  }
  layout.holds_text.resize(width);
  layout.has_index = layout.has_header && (layout.names[0].empty() || hints::kIndexColumn.fits(layout.names[0]));
  return layout;
}

bool is_text_column(const std::string& name) { return std::ranges::count(hints::kTextColumns, lower_case(name)) > 0; }

std::optional<CsvLayout> find_text_layout(const std::shared_ptr<const File>& file, const Options& options,
                                          std::span<const char* const> columns) {
  const Sample sample = best_sample(file, options, [&](const std::string& cell) {
    return columns.empty() ? names_text(cell) : std::ranges::count(columns, lower_case(cell)) > 0;
  });
  if (!sample.ends_in_text_header) return std::nullopt;
  const CsvRow& header = sample.rows.back();
  return CsvLayout{
      .delimiter = sample.delimiter, .first_line = header.line + 1, .has_header = true, .names = header.cells};
}

}  // namespace regio::data
