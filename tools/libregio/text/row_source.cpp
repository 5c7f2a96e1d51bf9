#include "tools/libregio/text/row_source.hpp"

#include <utility>

#include "tools/libregio/data/csv_columns.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

Json cells_by_name(const data::CsvLayout& header, const data::CsvRow& row) {
  Json fields = Json::object();
  for (size_t column = 0; column < std::max(row.cells.size(), header.names.size()); ++column) {
    const std::string cell = column < row.cells.size() ? row.cells[column] : "";
    const std::string name = column < header.names.size() ? header.names[column] : "";
    if (name.empty() && column > 0 && !cell.empty()) {
      fail("the header has no name for cell {}. Put quotes around a text that holds a '{}'", column + 1,
           header.delimiter);
    }
    if (!name.empty() && fields.contains(name)) fail("two columns are called \"{}\"", name);
    fields[name] = cell;
  }
  return fields;
}

/// `label` becomes the name of the column that the options mean.
NextObject table_objects(const std::shared_ptr<const File>& file, const data::Options& options,
                         std::span<const char* const> columns, std::string& label) {
  constexpr size_t kMostColumns = 1000;
  std::optional<data::CsvLayout> layout = data::find_text_layout(file, options, columns);
  if (!layout) {
    fail("it is neither JSON nor a table whose header names a column \"{}\" or \"{}\"",
         columns.empty() ? "text" : columns[0], columns.empty() ? "prompt" : columns[1]);
  }
  if (layout->names.size() > kMostColumns) fail(ErrorKind::Limit, "it has more than {} columns", kMostColumns);
  for (std::string& name : layout->names) name = lower_cased(name);
  if (const auto column = label.empty() ? std::nullopt : data::label_column(*layout, label))
    label = layout->names[*column];
  std::vector<std::string> ignored;  // which may be given by their numbers
  for (const std::string& given : options.ignored) {
    if (const auto column = data::label_column(*layout, given)) ignored.push_back(layout->names[*column]);
  }
  const auto reader = std::make_shared<data::CsvReader>(file, layout->delimiter, options);
  return [reader, header = *std::move(layout), ignored]() -> std::optional<RowObject> {
    for (data::CsvRow cells; reader->next(cells);) {
      if (cells.line < header.first_line) continue;
      const RowPlace place{cells.line};
      Json fields = within(place.name(), [&] { return cells_by_name(header, cells); });
      for (const std::string& name : ignored) fields.erase(name);
      return RowObject{place, std::move(fields)};
    }
    return std::nullopt;
  };
}

}  // namespace

RowSource RowSource::of_file(const std::string& path, const data::Options& options,
                             std::span<const char* const> columns) {
  const std::shared_ptr<const File> file = File::open(path);
  std::string label = options.label;
  const NextObject next = within(path, [&] {
    return holds_json(file, options) ? json_objects(file, options) : table_objects(file, options, columns, label);
  });
  return {path, label, [path, next, progress = data::RowProgress(options)]() mutable {
            std::optional<RowObject> row = within(path, next);
            row ? progress.add_row() : progress.finish();
            return row;
          }};
}

const RowObject* RowSource::first() {
  if (!std::exchange(has_started_, true)) first_ = next_();
  return first_ ? &*first_ : nullptr;
}

void RowSource::for_each(const std::function<void(const RowPlace& place, Json object)>& visit) {
  first();
  for (std::optional<RowObject> row = std::exchange(first_, std::nullopt); row; row = next_())
    at(row->place, [&] { visit(row->place, std::move(row->object)); });
}

}  // namespace regio::language
