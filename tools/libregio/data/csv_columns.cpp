#include "csv_columns.hpp"

#include <algorithm>
#include <set>

#include "fail.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

constexpr const char* kColumnsKey = "regio.csv.columns";
constexpr const char* kLabelKey = "regio.csv.label";

/// Finds columns by their exact name, or else whatever their case.
class ColumnNames {
 public:
  explicit ColumnNames(const std::vector<std::string>& names) {
    for (size_t column = 0; column < names.size(); ++column) {
      exact_.emplace(names[column], column);
      folded_.emplace(case_folded(names[column]), column);
    }
  }

  std::optional<size_t> find(const std::string& name) const {
    const auto& index = exact_.contains(name) ? exact_ : folded_;
    const std::string key = exact_.contains(name) ? name : case_folded(name);
    if (index.count(key) > 1) fail("two columns are called \"{}\"", name);
    return index.contains(key) ? std::optional(index.find(key)->second) : std::nullopt;
  }

 private:
  std::multimap<std::string, size_t> exact_;
  std::multimap<std::string, size_t> folded_;
};

/// By its name, or else by its number.
std::optional<size_t> given_column(const CsvLayout& layout, const std::string& given) {
  if (const auto column = ColumnNames(layout.names).find(given)) return column;
  for (size_t column = 0; column < layout.names.size(); ++column) {
    if (given == std::to_string(column + 1)) return column;
  }
  return std::nullopt;
}

std::vector<size_t> used_columns(const CsvLayout& layout, const Request& request) {
  std::vector<size_t> columns;
  for (size_t column = layout.has_index ? 1 : 0; column < layout.names.size(); ++column) columns.push_back(column);
  for (const std::string& name : request.options.ignored) std::erase(columns, given_column(layout, name));
  return columns;
}

/// Where the request or the model's record lists several.
std::vector<size_t> target_columns(const CsvLayout& layout, const Request& request) {
  const std::string& given = request.options.label;
  if (given.empty() ? named_label(layout, request) : given_column(layout, given)) return {};
  const std::vector<std::string> names =
      given.empty() ? split(request.recorded_value(kLabelKey), '\n') : split(given, ',');
  if (names.size() < 2) return {};
  std::vector<size_t> columns;
  for (const std::string& name : names) {
    const std::optional<size_t> column = given_column(layout, name);
    if (!column && request.labelled) fail("it has no column \"{}\", only {}", name, quoted_list(layout.names));
    if (column) columns.push_back(*column);
  }
  return columns;
}

/// How many numbers an example has, if the model's one input and its first output have one shape. Otherwise 0.
double autoencoder_width(const Request& request) {
  if (request.inputs.size() != 1 || request.outputs.empty() || !request.classes.empty()) return 0;
  const Shape taken = request.inputs[0].shape.value_or(Shape());
  const Shape given = request.outputs[0].shape.value_or(Shape());
  double width = taken.size() == given.size() ? 1 : 0;
  for (size_t axis = 1; width > 0 && axis < taken.size(); ++axis) {
    // An exporter may leave an extent of the output open that is in fact fixed.
    const bool is_same = taken[axis] > 0 && (given[axis] == taken[axis] || given[axis] < 0);
    width = is_same ? width * static_cast<double>(taken[axis]) : 0;
  }
  return width;
}

/// Whether the model could be an autoencoder, and the table has exactly its columns, or those that it was tuned on.
bool is_reconstructed(const CsvLayout& layout, const Request& request) {
  const double width = autoencoder_width(request);
  if (width < 2 || !request.options.label.empty() || !request.recorded_value(kLabelKey).empty()) return false;
  if (layout.has_header && !request.recorded_value(kColumnsKey).empty() && !named_label(layout, request)) return true;
  const std::vector<size_t> columns = used_columns(layout, request);
  const auto holds_text = [&](size_t column) { return layout.holds_text[column]; };
  return static_cast<double>(columns.size()) == width && std::ranges::none_of(columns, holds_text);
}

std::optional<size_t> find_label(const CsvLayout& layout, const Request& request) {
  const std::string& given = request.options.label;
  if (const auto column = named_label(layout, request)) return column;
  if (!given.empty()) {
    if (request.labelled) fail("it has no column \"{}\", only {}", given, quoted_list(layout.names));
    return std::nullopt;
  }
  std::vector<size_t> with_text = used_columns(layout, request);
  std::erase_if(with_text, [&](size_t column) { return !layout.holds_text[column]; });
  if (with_text.size() == 1) {
    const size_t column = with_text[0];
    if (request.labelled)
      request.note(fmt::format("Took column \"{}\", the only one with text, for the labels.", layout.names[column]));
    return column;
  }
  if (!request.labelled) return std::nullopt;
  const ColumnNames names(layout.names);
  if (!names.find(hints::kCoordinateColumn)) {
    if (const auto column = names.find(hints::kLastResortLabelColumn)) return column;
  }
  fail("no column is called label, labels, class or target. Say which of {} holds the labels with data::Options::label",
       quoted_list(layout.names));
}

std::vector<size_t> feature_columns(const CsvLayout& layout, const std::vector<size_t>& labels,
                                    const Request& request) {
  std::vector<size_t> columns = used_columns(layout, request);
  for (const size_t label : labels) std::erase(columns, label);
  const std::vector<std::string> recorded = split(request.recorded_value(kColumnsKey), '\n');
  if (!layout.has_header || recorded.empty()) return columns;

  const ColumnNames names(layout.names);
  std::vector<size_t> matched;
  std::vector<std::string> missing;
  for (const std::string& name : recorded) {
    const std::optional<size_t> column = names.find(name);
    column ? matched.push_back(*column) : missing.push_back(name);
    if (column && std::ranges::count(labels, *column) == 0 && !std::ranges::binary_search(columns, *column) &&
        (*column > 0 || !layout.has_index)) {
      fail("data::Options::ignored leaves out \"{}\", which the model was trained on", name);
    }
  }
  if (missing.empty()) return matched;
  if (!matched.empty()) fail("it lacks {}, which the model was trained on", quoted_list(missing));
  request.note("The columns have other names than those that the model was trained on; they are taken in their order.");
  return columns;
}

/// Whether a column is called "ids", "ids_3", "ids.3" or "ids[3]" for the input "ids".
bool belongs_to(const std::string& column, const std::string& input) {
  return column.starts_with(input) && column.find_first_not_of("0123456789_.[] ", input.size()) == std::string::npos;
}

Shape example_shape_of(const TensorSpec& input, const std::vector<size_t>& columns, const CsvLayout& layout) {
  const auto count = static_cast<int64_t>(columns.size());
  if (count == 0) fail("it has no column for input \"{0}\". Call them {0}_0, {0}_1 and so on", input.name);
  if (!input.shape || input.shape->empty()) return {count};
  Shape shape(input.shape->begin() + 1, input.shape->end());
  if (std::count(shape.begin(), shape.end(), -1) > 1) {
    fail("input \"{}\" is {}, which a row does not settle. Save the examples as npz", input.name, to_string(input));
  }
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) {
    *open = 1;
    *open = count / std::max<int64_t>(1, element_count(shape));
  }
  if (element_count(shape) == count) return shape;
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const size_t column : columns) names.push_back(layout.names[column]);
  fail("input \"{}\" is {}, which the {} columns {} do not fill exactly. data::Options::ignored leaves a column out",
       input.name, to_string(input), count, quoted_list(names));
}

/// Names the columns that serve nothing, unless they are left out on purpose or are the labels of a table to predict.
void note_left_over(const CsvLayout& layout, const std::vector<size_t>& features, const std::vector<size_t>& labels,
                    const Request& request) {
  std::set<size_t> taken(features.begin(), features.end());
  taken.insert(labels.begin(), labels.end());
  std::vector<std::string> names;
  for (const size_t column : used_columns(layout, request)) {
    if (!taken.contains(column)) names.push_back(layout.names[column]);
  }
  if (!names.empty())
    request.note(fmt::format("Left out the columns {}, which the model does not take.", quoted_list(names)));
}

}  // namespace

std::optional<size_t> label_among(const std::vector<std::string>& keys, const std::string& given) {
  const ColumnNames names(keys);
  if (!given.empty()) return names.find(given);
  for (const char* name : hints::kLabelColumns) {
    if (const auto column = names.find(name)) return column;
  }
  return std::nullopt;
}

std::optional<size_t> label_column(const CsvLayout& layout, const std::string& given, const std::string& recorded) {
  if (!given.empty()) return given_column(layout, given);
  if (!layout.has_header) return std::nullopt;
  const std::optional<size_t> column = label_among(layout.names, recorded);
  return column ? column : label_among(layout.names, "");
}

std::optional<size_t> named_label(const CsvLayout& layout, const Request& request) {
  const std::optional<size_t> column = label_column(layout, request.options.label, request.recorded_value(kLabelKey));
  const bool is_used = column && std::ranges::binary_search(used_columns(layout, request), *column);
  return is_used || !request.options.label.empty() ? column : std::nullopt;
}

ExpectedNames expected_names(const Request& request) {
  ExpectedNames expected{{request.options.label, request.recorded_value(kLabelKey)},
                         split(request.recorded_value(kColumnsKey), '\n')};
  expected.any.insert(expected.any.end(), std::begin(hints::kLabelColumns), std::end(hints::kLabelColumns));
  expected.any.insert(expected.any.end(), request.options.ignored.begin(), request.options.ignored.end());
  return expected;
}

ColumnRoles assign_columns(const CsvLayout& layout, const Request& request) {
  ColumnRoles roles;
  std::vector<size_t> labels = target_columns(layout, request);
  const bool reconstructs = is_reconstructed(layout, request);
  const std::optional<size_t> label = reconstructs || !labels.empty() ? std::nullopt : find_label(layout, request);
  if (request.labelled) {
    roles.label = label;
    roles.targets = {.example_shape = {std::ssize(labels)}, .columns = labels};
  }
  if (label) labels = {*label};
  for (const TensorSpec& input : request.inputs)
    roles.inputs.push_back({input.name, input.type.value_or(DType::Float32)});

  std::set<std::string> distinct;
  std::string names;
  const std::vector<size_t> features = feature_columns(layout, labels, request);
  for (const size_t column : features) {
    const std::string& name = layout.names[column];
    InputColumns* owner = roles.inputs.size() == 1 ? roles.inputs.data() : nullptr;
    for (InputColumns& input : roles.inputs) {
      if (belongs_to(name, input.name) && (owner == nullptr || input.name.size() > owner->name.size())) owner = &input;
    }
    if (owner == nullptr) fail("column \"{}\" is not named after one of the model's inputs", name);
    owner->columns.push_back(column);
    if (!name.empty() && name.find('\n') == std::string::npos) distinct.insert(name);
    names.append(names.empty() ? "" : "\n").append(name);
  }
  for (size_t k = 0; k < roles.inputs.size(); ++k) {
    roles.inputs[k].example_shape = example_shape_of(request.inputs[k], roles.inputs[k].columns, layout);
  }
  if (reconstructs && request.labelled) {
    roles.targets = roles.inputs[0];
    request.note("The table has no labels and the model gives the shape that it takes, so the inputs are the targets.");
  }
  const bool is_guess = label && !request.labelled && !named_label(layout, request);
  note_left_over(layout, features, is_guess ? std::vector<size_t>() : labels, request);
  if (layout.has_header && distinct.size() == features.size()) roles.record[kColumnsKey] = names;
  for (size_t k = 0; layout.has_header && k < labels.size(); ++k)
    roles.record[kLabelKey].append(k == 0 ? "" : "\n").append(layout.names[labels[k]]);
  return roles;
}

}  // namespace regio::data
