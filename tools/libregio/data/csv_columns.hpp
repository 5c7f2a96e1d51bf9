// Which column of a table goes where.
#pragma once

#include "csv_layout.hpp"
#include "sources.hpp"

namespace regio::data {

/// The columns that fill one input, in row-major order.
struct InputColumns {
  std::string name;
  DType type = DType::Float32;
  Shape example_shape;
  std::vector<size_t> columns;
};

struct ColumnRoles {
  std::vector<InputColumns> inputs;
  std::optional<size_t> label;
  InputColumns targets;  ///< In place of that: several columns of numbers, or those of an autoencoder's input.
  Metadata record;       ///< Lets later tables be matched by name.
};

/// The key that is `given`, in any case. If none is: the one with a usual name for labels.
std::optional<size_t> label_among(const std::vector<std::string>& keys, const std::string& given);
/// Likewise, but a column may be given by its number, and the one that a model has `recorded` comes before the usual.
std::optional<size_t> label_column(const CsvLayout& layout, const std::string& given, const std::string& recorded = "");
/// The column that the request, the model's record or a usual name makes the labels, unless it is ignored.
std::optional<size_t> named_label(const CsvLayout& layout, const Request& request);

ExpectedNames expected_names(const Request& request);
ColumnRoles assign_columns(const CsvLayout& layout, const Request& request);

}  // namespace regio::data
