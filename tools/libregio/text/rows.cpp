#include "tools/libregio/text/rows.hpp"

#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"
#include "tools/libregio/data/array_file.hpp"
#include "tools/libregio/data/csv_columns.hpp"
#include "tools/libregio/data/media_files.hpp"
#include "tools/libregio/data/words.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio::language {
namespace {

using SourceFile = std::shared_ptr<const File>;
using RowVisitor = std::function<void(const Row&)>;

bool is_json_lines(const SourceFile& file, const data::Options& options) {
  if (data::lower_case(file->name()).ends_with(".jsonl")) return true;
  data::TextReader text(file, options.encoding);
  const auto next_mark = [&] {
    int byte = text.take();
    while (byte == ' ' || byte == '\t' || byte == '\n') byte = text.take();
    return byte;
  };
  const int first = next_mark();
  const int second = next_mark();
  return (first == '{' && second == '"') || (first == '[' && second == '{');
}

Json object_in(const std::string& line) {
  const std::string_view advice = "Each line must hold one whole JSON object";
  Json object;
  try {
    object = parse_json(line);
  } catch (const Error& error) {
    fail(error.kind(), "{}. {}", replaced(error.what(), "parse error at line 1, ", ""), advice);
  }
  if (!object.is_object()) fail("it is a JSON {}. {}", object.type_name(), advice);
  Json fields = Json::object();
  for (auto entry = object.begin(); entry != object.end(); ++entry)
    fields[lower_cased(entry.key())] = std::move(*entry);
  return fields;
}

std::vector<std::string> keys_of(const Json& fields) {
  std::vector<std::string> keys;
  for (const auto& entry : fields.items()) keys.push_back(entry.key());
  return keys;
}

void read_json_lines(const SourceFile& file, const data::Options& options, const RowVisitor& visit) {
  data::TextReader text(file, options.encoding);
  std::string line;
  for (int64_t number = 1; text.peek() != data::TextReader::kEnd; ++number) {
    line.clear();
    for (int byte = text.take(); byte != '\n' && byte != data::TextReader::kEnd; byte = text.take()) {
      if (std::ssize(line) == options.max_row_bytes)
        fail(ErrorKind::Limit, "line {} has more than {} bytes", number, options.max_row_bytes);
      line += static_cast<char>(byte);
    }
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    within(fmt::format("line {}", number), [&] {
      Row row{number, object_in(line)};
      const std::vector<std::string> keys = keys_of(row.fields);
      if (const auto label = data::label_among(keys, options.label)) row.label = row.fields[keys[*label]];
      visit(row);
    });
  }
}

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

void read_table(const SourceFile& file, const data::Options& options, const RowVisitor& visit) {
  constexpr size_t kMostColumns = 1000;
  std::optional<data::CsvLayout> layout = data::find_text_layout(file, options);
  if (!layout) fail("it is neither JSON Lines nor a table whose header names a column \"text\" or \"prompt\"");
  if (layout->names.size() > kMostColumns) fail(ErrorKind::Limit, "it has more than {} columns", kMostColumns);
  for (std::string& name : layout->names) name = lower_cased(name);
  const std::optional<size_t> label = data::label_column(*layout, options.label);
  data::CsvReader reader(file, layout->delimiter, options);
  for (data::CsvRow cells; reader.next(cells);) {
    if (cells.line < layout->first_line) continue;
    within(fmt::format("line {}", cells.line), [&] {
      Row row{cells.line, cells_by_name(*layout, cells)};
      if (label) row.label = *label < cells.cells.size() ? cells.cells[*label] : "";
      visit(row);
    });
  }
}

const std::string& string_in(const Json& fields, const char* name) {
  const Json& field = member(fields, name);
  if (!field.is_string())
    fail("\"{}\" must be a string, but is {}", name, field.is_null() ? "missing" : field.type_name());
  return field.get_ref<const std::string&>();
}

/// For a model that knows no chats: the two joined, and the end token.
Tokens plain_completion(const std::string& prompt, const std::string& completion, const Tokenizer& tokenizer) {
  Tokens tokens{tokenizer.encode(prompt + completion)};
  const std::vector<int64_t> start = tokenizer.encode(prompt);
  tokens.trains.resize(std::mismatch(start.begin(), start.end(), tokens.ids.begin(), tokens.ids.end()).first -
                       start.begin());
  const std::vector<int64_t> ends = tokenizer.end_tokens();
  if (!ends.empty() && (tokens.ids.empty() || tokens.ids.back() != ends[0])) tokens.ids.push_back(ends[0]);
  tokens.trains.resize(tokens.ids.size(), true);
  return tokens;
}

}  // namespace

void for_each_row(const std::string& path, const data::Options& options, const std::function<void(const Row&)>& visit) {
  const SourceFile file = File::open(path);
  within(path, [&] { (is_json_lines(file, options) ? read_json_lines : read_table)(file, options, visit); });
}

Tokens tokens_of(const Row& row, const Tokenizer& tokenizer) {
  const Json& fields = row.fields;
  if (fields.contains("messages")) return tokenizer.state().chat_format().encode(fields, false);
  if (fields.contains("completion") || (fields.contains("prompt") && !fields.contains("text"))) {
    const std::string& prompt = string_in(fields, "prompt");
    const std::string& completion = string_in(fields, "completion");
    if (!tokenizer.has_chat_template()) return plain_completion(prompt, completion, tokenizer);
    return tokenizer.encode_chat({{"user", prompt}, {"assistant", completion}});
  }
  for (const char* name : hints::kTextColumns) {
    if (fields.contains(name)) return {tokenizer.encode(string_in(fields, name))};
  }
  fail("a row needs \"messages\", \"prompt\" and \"completion\", or \"text\". This one has {}",
       fields.empty() ? "nothing" : quoted_list(keys_of(fields)));
}

bool holds_text(const std::string& path, const Model& model, const data::Options& options) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(to_path(path), absent)) return false;
  const SourceFile file = File::open(path);
  if (data::holds_arrays(*file) || data::medium_by_content(*file) != data::Medium::None) return false;
  if (within(path, [&] { return is_json_lines(file, options); })) return true;
  // Without its column of text, a table may hold token ids.
  if (!takes_tokens(model) || std::ranges::any_of(options.ignored, data::is_text_column)) return false;
  return within(path, [&] { return data::find_text_layout(file, options).has_value(); });
}

void tokenize_rows(const std::string& path, const Tokenizer& tokenizer, const std::function<void(const Tokens&)>& visit,
                   const data::Options& options) {
  for_each_row(path, options, [&](const Row& row) { visit(tokens_of(row, tokenizer)); });
}

}  // namespace regio::language
