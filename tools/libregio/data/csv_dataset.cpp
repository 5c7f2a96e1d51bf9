#include <algorithm>
#include <cmath>
#include <utility>

#include "class_list.hpp"
#include "csv_columns.hpp"
#include "csv_numbers.hpp"
#include "fail.hpp"
#include "media_dataset.hpp"
#include "stored_array.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

constexpr size_t kMostClasses = 100'000;
constexpr size_t kSpillNumbers = 8192;

bool is_whole(double value) { return std::abs(value) <= 0x1p53 && value == std::floor(value); }

[[noreturn]] void fail_as_missing(const std::string& cell) {
  fail("the value is missing ({}). Fill it in, or remove the row", cell.empty() ? "an empty cell" : cell);
}

/// What the scratch file holds of a row, as doubles. Any targets follow the inputs.
enum RowField { kRowLine, kRowLabel, kRowInputs };

/// Turns the rows of one table into numbers.
class TableParser {
 public:
  TableParser(std::shared_ptr<const File> file, const Request& request)
      : file_(std::move(file)),
        request_(request),
        layout_(find_csv_layout(file_, request.options, expected_names(request))),
        roles_(assign_columns(layout_, request)),
        class_list_(request.classes) {}

  /// Appends the rows to `scratch`, and counts them. Without a column of labels, each has `label`.
  int64_t parse(File& scratch, int64_t label) {
    if (roles_.label && layout_.holds_text[*roles_.label]) collect_classes();
    std::vector<double> numbers;
    const auto spill = [&] {
      scratch.append(numbers.data(), std::ssize(numbers) * 8);
      numbers.clear();
    };
    int64_t rows = 0;
    for_each_row([&](const CsvRow& row) {
      numbers.push_back(static_cast<double>(row.line));
      numbers.push_back(roles_.label ? label_in(row) : static_cast<double>(label));
      for (const InputColumns& input : roles_.inputs) {
        for (const size_t column : input.columns) numbers.push_back(number_in(row, column, input.type));
      }
      for (const size_t column : roles_.targets.columns) numbers.push_back(number_in(row, column, DType::Float64));
      if (numbers.size() >= kSpillNumbers) spill();
      ++rows;
    });
    spill();
    marks_.require_certain(layout_.delimiter);
    if (rows == 0) fail("it holds no examples");
    return rows;
  }

  const CsvLayout& layout() const { return layout_; }
  const ColumnRoles& roles() const { return roles_; }
  const std::vector<std::string>& classes() const { return classes_; }
  bool labels_are_whole() const { return labels_are_whole_; }

 private:
  void for_each_row(const std::function<void(const CsvRow&)>& visit) const {
    CsvReader reader(file_, layout_.delimiter, request_.options);
    const size_t width = layout_.names.size();
    RowProgress progress(request_.options);
    for (CsvRow row; reader.next(row);) {
      progress.add_row();
      if (row.line < layout_.first_line || (row.is_comment() && !layout_.holds_text[0])) continue;
      while (row.cells.size() > width && row.cells.back().empty()) row.cells.pop_back();
      if (row.cells.size() != width) {
        fail("line {}, column {}: the row has {} cells, but the table has {} columns", row.line,
             std::min(row.cells.size(), width) + 1, row.cells.size(), width);
      }
      visit(row);
    }
    progress.finish();
  }

  template <class Work>
  auto in_cell(const CsvRow& row, size_t column, const Work& work) const {
    try {
      return work(row.cells[column]);
    } catch (const Error& error) {
      const std::string name = layout_.has_header ? fmt::format(" (\"{}\")", layout_.names[column]) : "";
      fail(error.kind(), "line {}, column {}{}: {}", row.line, column + 1, name, error.what());
    }
  }

  /// R writes a missing value as NA, and the word as "NA".
  void require_class_name(const CsvRow& row) const {
    const std::string& cell = row.cells[*roles_.label];
    if (cell.empty()) fail_as_missing(cell);
    const bool is_quoted = std::binary_search(row.quoted.begin(), row.quoted.end(), *roles_.label);
    if (is_quoted || !is_missing_label(cell) || class_list_.is_known_to_model(cell)) return;
    fail("the value is missing ({0}). Fill it in, or remove the row. If {0} is a class, put it in quotes", cell);
  }

  void collect_classes() {
    std::map<std::string, std::string> by_lower_case;
    std::map<std::string, int64_t> counts;
    std::string first;
    for_each_row([&](const CsvRow& row) {
      in_cell(row, *roles_.label, [&](const std::string& name) {
        require_class_name(row);
        if (first.empty()) first = name;
        if (counts[name]++ > 0 || !class_list_.add(name)) return;
        if (class_list_.size() > kMostClasses) fail(ErrorKind::Limit, "it names more than {} classes", kMostClasses);
        const auto [twin, is_new] = by_lower_case.emplace(case_folded(name), name);
        if (!is_new)
          request_.note(fmt::format("\"{}\" and \"{}\" (line {}) count as two classes.", twin->second, name, row.line));
      });
    });
    classes_ = class_list_.finish();

    const auto lone_classes =
        std::count_if(counts.begin(), counts.end(), [](auto& entry) { return entry.second == 1; });
    const bool first_stands_out = counts[first] == 1 && lone_classes == 1 && counts.size() > 2;
    if (layout_.has_header || !first_stands_out || class_list_.is_known_to_model(first)) return;
    fail(
        "line {0} may be a header of numbers, or the only example of class \"{1}\". If it is a header, give "
        "data::Options::label \"{1}\"; if not, put a header above it",
        layout_.first_line, first);
  }

  double number_in(const CsvRow& row, size_t column, DType type) {
    return in_cell(row, column, [&](const std::string& cell) {
      if (is_missing(cell)) fail_as_missing(cell);
      std::optional<double> value = parse_number(cell);
      if (!value) fail("\"{}\" is not a number", cell.substr(0, 40));
      if (!std::isfinite(*value)) fail("{} is not finite", cell);
      marks_.see(cell, row.line);
      if (is_float(type)) return *value;
      const Tensor stored = Tensor::borrow(DType::Float64, {}, &*value).cast(type);
      if (!is_whole(*value) || stored.to_vector<double>()[0] != *value)
        fail("{} does not fit the input's type {}", cell, to_string(type));
      return *value;
    });
  }

  double label_in(const CsvRow& row) {
    if (!classes_.empty()) return static_cast<double>(class_list_.number_of(row.cells[*roles_.label]));
    const double label = number_in(row, *roles_.label, DType::Float64);
    labels_are_whole_ &= is_whole(label);
    return label;
  }

  std::shared_ptr<const File> file_;
  const Request& request_;
  CsvLayout layout_;
  ColumnRoles roles_;
  ClassList class_list_;
  DecimalMarks marks_;
  std::vector<std::string> classes_;
  bool labels_are_whole_ = true;
};

/// The rows of one table or of several, parsed once into a scratch file.
class CsvDataset : public Dataset {
 public:
  CsvDataset(const std::shared_ptr<const File>& file, const Request& request)
      : scratch_(File::scratch(request.options.scratch_directory)), is_labelled_(request.labelled) {
    TableParser table(file, request);
    add(table, file->name(), 0);
    classes_ = table.classes();
    labels_are_whole_ = table.labels_are_whole();
    const std::optional<Shape> output = request.outputs.empty() ? std::nullopt : request.outputs[0].shape;
    label_is_column_ = output && output->size() == 2 && (*output)[1] == 1;
  }

  CsvDataset(const MediaFiles& tables, Request request)
      : scratch_(File::scratch(request.options.scratch_directory)),
        is_labelled_(std::exchange(request.labelled, false)),
        classes_(tables.classes) {
    for (const MediaFile& file : tables.files) {
      within(file.path, [&] {
        TableParser table(File::open(file.path), request);
        if (const auto label = named_label(table.layout(), request); label && is_labelled_) {
          fail(
              "both its folder and its column \"{}\" give labels. Join the tables into one, or leave that column out "
              "with data::Options::ignored",
              table.layout().names[*label]);
        }
        add(table, file.path, file.label);
      });
      // Later tables are matched to the first by the names of their columns.
      request.recorded.insert(roles_.record.begin(), roles_.record.end());
    }
  }

  int64_t size() const override { return table_->shape()[0]; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    const Tensor numbers = table_->read_rows(rows);
    Batch batch;
    int64_t first = kRowInputs;
    for (const InputColumns& input : roles_.inputs) {
      batch.inputs[input.name] = columns_of(numbers, first, input.example_shape).cast(input.type);
      first += std::ssize(input.columns);
    }
    if (!roles_.targets.columns.empty()) {
      batch.labels = columns_of(numbers, first, roles_.targets.example_shape).cast(DType::Float32);
    } else if (is_labelled_) {
      batch.labels = labels_are_whole_
                         ? columns_of(numbers, kRowLabel, {}).cast(DType::Int64)
                         : columns_of(numbers, kRowLabel, label_is_column_ ? Shape{1} : Shape{}).cast(DType::Float32);
    }
    return batch;
  }

  std::vector<std::string> class_names() const override { return classes_; }
  Metadata metadata() const override { return roles_.record; }

  std::string describe(int64_t row) const override {
    const double line = table_->read_rows({&row, 1}).values<double>()[kRowLine];
    return fmt::format("line {:.0f} of {}", line, paths_by_end_.upper_bound(row)->second);
  }

 private:
  static Tensor columns_of(const Tensor& numbers, int64_t first, Shape shape) {
    const int64_t count = element_count(shape);
    shape.insert(shape.begin(), numbers.shape()[0]);
    Tensor picked(DType::Float64, shape);
    for (int64_t row = 0; row < shape[0]; ++row) {
      std::copy_n(&numbers.values<double>()[row * numbers.shape()[1] + first], count,
                  &picked.values<double>()[row * count]);
    }
    return picked;
  }

  void add(TableParser& table, const std::string& path, int64_t label) {
    if (!table_) roles_ = table.roles();
    const int64_t rows = (table_ ? table_->shape()[0] : 0) + table.parse(*scratch_, label);
    paths_by_end_[rows] = path;
    table_.emplace(NpyHeader{DType::Float64, {rows, scratch_->size_bytes() / 8 / rows}}, scratch_, 0, "");
  }

  std::shared_ptr<File> scratch_;
  bool is_labelled_;
  ColumnRoles roles_;  ///< Of the first table.
  std::vector<std::string> classes_;
  bool labels_are_whole_ = true;
  bool label_is_column_ = false;                 ///< Targets take the shape of an output that is [N, 1].
  std::map<int64_t, std::string> paths_by_end_;  ///< By the row after each table's last.
  std::optional<StoredArray> table_;
};

}  // namespace

std::unique_ptr<Dataset> open_csv_dataset(const std::shared_ptr<const File>& file, const Request& request) {
  return within(file->name(), [&] { return std::make_unique<CsvDataset>(file, request); });
}

bool rows_are_examples(const MediaFiles& tables, const Request& request) {
  const auto is_fixed = [](const TensorSpec& input) {
    return input.shape && !input.shape->empty() && std::count(input.shape->begin() + 1, input.shape->end(), -1) == 0;
  };
  if (!std::ranges::all_of(request.inputs, is_fixed)) return false;
  Request trial = request;
  trial.labelled = false;
  trial.options.on_note = nullptr;
  try {
    const TableParser first(File::open(tables.files[0].path), trial);
    return true;
  } catch (const Error&) {  // reading it as a recording says what else is wrong
    return false;
  }
}

std::unique_ptr<Dataset> open_table_folder(const MediaFiles& tables, const Request& request) {
  return std::make_unique<CsvDataset>(tables, request);
}

}  // namespace regio::data
