#include <algorithm>
#include <cmath>
#include <cstring>

#include "class_list.hpp"
#include "csv_columns.hpp"
#include "csv_numbers.hpp"
#include "fail.hpp"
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

/// The table is parsed once, into a scratch file that holds for each row its line, its label and its inputs.
class CsvDataset : public Dataset {
 public:
  CsvDataset(const std::shared_ptr<const File>& file, const Request& request)
      : path_(file->name()),
        layout_(find_csv_layout(file, request.options, expected_names(request))),
        roles_(assign_columns(layout_, request)),
        class_list_(request.classes) {
    if (roles_.label && layout_.holds_text[*roles_.label]) collect_classes(file, request);
    parse(file, request);
    const std::optional<Shape> output = request.outputs.empty() ? std::nullopt : request.outputs[0].shape;
    label_is_column_ = output && output->size() == 2 && (*output)[1] == 1;
  }

  int64_t size() const override { return table_->shape()[0]; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    const Tensor numbers = table_->read_rows(rows);
    Batch batch;
    int64_t first = kFirstInput;
    for (const InputColumns& input : roles_.inputs) {
      batch.inputs[input.name] = columns_of(numbers, first, input.example_shape).cast(input.type);
      first += std::ssize(input.columns);
    }
    if (roles_.label) {
      batch.labels = labels_are_whole_
                         ? columns_of(numbers, kLabel, {}).cast(DType::Int64)
                         : columns_of(numbers, kLabel, label_is_column_ ? Shape{1} : Shape{}).cast(DType::Float32);
    }
    return batch;
  }

  std::vector<std::string> class_names() const override { return classes_; }
  Metadata metadata() const override { return roles_.record; }

  std::string describe(int64_t row) const override {
    return fmt::format("line {:.0f} of {}", table_->read_rows({&row, 1}).values<double>()[kLine], path_);
  }

 private:
  enum { kLine, kLabel, kFirstInput };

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

  void for_each_row(const std::shared_ptr<const File>& file, const Request& request,
                    const std::function<void(const CsvRow&)>& visit) const {
    CsvReader reader(file, layout_.delimiter, request.options);
    const size_t width = layout_.names.size();
    for (CsvRow row; reader.next(row);) {
      if (row.line < layout_.first_line || (row.is_comment() && !layout_.holds_text[0])) continue;
      while (row.cells.size() > width && row.cells.back().empty()) row.cells.pop_back();
      if (row.cells.size() != width) {
        fail("line {}, column {}: the row has {} cells, but the table has {} columns", row.line,
             std::min(row.cells.size(), width) + 1, row.cells.size(), width);
      }
      visit(row);
    }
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

  void collect_classes(const std::shared_ptr<const File>& file, const Request& request) {
    std::map<std::string, std::string> by_lower_case;
    std::map<std::string, int64_t> counts;
    std::string first;
    for_each_row(file, request, [&](const CsvRow& row) {
      in_cell(row, *roles_.label, [&](const std::string& name) {
        require_class_name(row);
        if (first.empty()) first = name;
        if (counts[name]++ > 0 || !class_list_.add(name)) return;
        if (class_list_.size() > kMostClasses) fail(ErrorKind::Limit, "it names more than {} classes", kMostClasses);
        const auto [twin, is_new] = by_lower_case.emplace(case_folded(name), name);
        if (!is_new)
          request.note(fmt::format("\"{}\" and \"{}\" (line {}) count as two classes.", twin->second, name, row.line));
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
    if (!roles_.label) return 0;
    if (!classes_.empty()) return static_cast<double>(class_list_.number_of(row.cells[*roles_.label]));
    const double label = number_in(row, *roles_.label, DType::Float64);
    labels_are_whole_ &= is_whole(label);
    return label;
  }

  void parse(const std::shared_ptr<const File>& file, const Request& request) {
    const std::shared_ptr<File> scratch = File::scratch(request.options.scratch_directory);
    std::vector<double> numbers;
    const auto spill = [&] {
      scratch->append(numbers.data(), std::ssize(numbers) * 8);
      numbers.clear();
    };
    int64_t rows = 0;
    for_each_row(file, request, [&](const CsvRow& row) {
      numbers.push_back(static_cast<double>(row.line));
      numbers.push_back(label_in(row));
      for (const InputColumns& input : roles_.inputs) {
        for (const size_t column : input.columns) numbers.push_back(number_in(row, column, input.type));
      }
      if (numbers.size() >= kSpillNumbers) spill();
      ++rows;
    });
    spill();
    marks_.require_certain(layout_.delimiter);
    if (rows == 0) fail("it holds no examples");
    table_ = std::make_unique<StoredArray>(NpyHeader{DType::Float64, {rows, scratch->size_bytes() / 8 / rows}}, scratch,
                                           0, "");
  }

  std::string path_;
  CsvLayout layout_;
  ColumnRoles roles_;
  ClassList class_list_;
  DecimalMarks marks_;
  std::vector<std::string> classes_;
  bool labels_are_whole_ = true;
  bool label_is_column_ = false;  ///< Targets take the shape of an output that is [N, 1].
  std::unique_ptr<StoredArray> table_;
};

}  // namespace

std::unique_ptr<Dataset> open_csv_dataset(const std::shared_ptr<const File>& file, const Request& request) {
  return within(file->name(), [&] { return std::make_unique<CsvDataset>(file, request); });
}

}  // namespace regio::data
