#include "tools/libregio/text/json_rows.hpp"

#include "tools/libregio/data/text_reader.hpp"
#include "tools/libregio/data/words.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// Only finds where each row ends. The library parses it.
class JsonScanner {
 public:
  static constexpr int kEnd = data::TextReader::kEnd;

  JsonScanner(const std::shared_ptr<const File>& file, const data::Options& options)
      : text_(file, options.encoding), max_row_bytes_(options.max_row_bytes) {}

  int64_t line() const { return line_; }
  /// The next byte that is no white space, nor in the fence of a Markdown code block.
  int next_mark() {
    while (text_.peek() == ' ' || text_.peek() == '\t' || text_.peek() == '\n' || text_.peek() == '`') {
      if (take() != '`') continue;
      while (text_.peek() >= 'a' && text_.peek() <= 'z') take();  // its language
    }
    return text_.peek();
  }
  bool skip(char mark) { return next_mark() == mark && take() != kEnd; }

  /// A broken row of JSON Lines ends before the next line that starts an object.
  std::string row(bool in_list) {
    const int64_t first_line = line_;
    std::string text;
    bool in_string = false;
    bool escaped = false;
    for (int64_t depth = 0; text_.peek() != kEnd;) {
      if (std::ssize(text) == max_row_bytes_) {
        fail(ErrorKind::Limit, "line {} has more than {} bytes", first_line, max_row_bytes_);
      }
      const char byte = static_cast<char>(take());
      if (byte == '\n' && (in_string || depth == 0 || (!in_list && text_.peek() == '{'))) break;
      text += byte;
      if (byte == '"' && !escaped) in_string = !in_string;
      escaped = byte == '\\' && !escaped;
      if (in_string) continue;
      if (byte == '{' || byte == '[') ++depth;
      if ((byte == '}' || byte == ']') && --depth <= 0) break;
    }
    return text;
  }

 private:
  int take() {
    line_ += text_.peek() == '\n' ? 1 : 0;
    return text_.take();
  }

  data::TextReader text_;
  int64_t max_row_bytes_;
  int64_t line_ = 1;
};

}  // namespace

Json object_in(const std::string& row) {
  const std::string_view advice = "Each row must be one whole JSON object";
  Json object;
  try {
    object = parse_json(row);
  } catch (const Error& error) {
    const std::string complaint = replaced(error.what(), "parse error at line 1, ", "");
    fail(error.kind(), "{}. {}", replaced(complaint, "parse error at line ", "in its line "), advice);
  }
  if (!object.is_object()) fail("it is a JSON {}. {}", object.type_name(), advice);
  return object;
}

bool holds_json(const std::shared_ptr<const File>& file, const data::Options& options) {
  const std::string name = data::lower_case(file->name());
  if (name.ends_with(".jsonl") || name.ends_with(".json")) return true;
  JsonScanner scanner(file, options);
  return scanner.skip('[') ? scanner.skip('{') : scanner.skip('{') && scanner.skip('"');
}

NextObject json_objects(const std::shared_ptr<const File>& file, const data::Options& options) {
  const auto scanner = std::make_shared<JsonScanner>(file, options);
  return [scanner, is_list = scanner->skip('['), item = int64_t{0}]() mutable -> std::optional<RowObject> {
    if (item++ > 0) scanner->skip(',');
    if (scanner->next_mark() != JsonScanner::kEnd && !(is_list && scanner->next_mark() == ']')) {
      const RowPlace place{scanner->line(), is_list ? item : 0};
      const std::string row = scanner->row(is_list);
      return RowObject{place, within(place.name(), [&] { return object_in(row); })};
    }
    if (is_list && !scanner->skip(']'))
      fail("line {}: the list is not closed. Is the file cut short?", scanner->line());
    if (scanner->next_mark() != JsonScanner::kEnd)
      fail("line {}: there is more after the end of the list", scanner->line());
    return std::nullopt;
  };
}

}  // namespace regio::language
