#include "tools/libregio/text/rows.hpp"

#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"
#include "tools/libregio/data/array_file.hpp"
#include "tools/libregio/data/box_labels.hpp"
#include "tools/libregio/data/csv_columns.hpp"
#include "tools/libregio/data/media_files.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio::language {
namespace {

std::vector<std::string> take_texts(Fields& fields, TextRole& role) {
  for (const auto& [first, second] : hints::kTextPairs) {
    if (fields.has(first) && fields.has(second)) return {fields.take_string(first), fields.take_string(second)};
  }
  fields.refuse({"text_pair"}, "no \"text\"");
  for (const char* name : hints::kTextColumns) {
    if (fields.rest().contains(name)) return {fields.take_string(name)};
  }
  const char* query = fields.first_among(hints::kAnchorColumns);
  const char* document = fields.first_among(hints::kPositiveColumns);
  if (query != nullptr && document != nullptr)
    fail("it has both \"{}\" and \"{}\". Leave one out with data::Options::ignored", query, document);
  if (query != nullptr || document != nullptr) {
    role = query != nullptr ? TextRole::Query : TextRole::Document;
    return {fields.take_string(query != nullptr ? query : document)};
  }
  fail("a row needs \"messages\", \"prompt\" and \"completion\", or \"text\". This one has {}",
       fields.rest().empty() ? "nothing" : quoted_list(fields.names()));
}

/// Makes a row of the fields, and remembers those that are left over.
class RowReader {
 public:
  RowReader(const data::Options& options, const std::function<void(const Row&)>& visit, Completions completions)
      : options_(options), visit_(visit), completions_(completions) {}

  /// `label` names the field that holds it, if that is known.
  void read(const RowPlace& place, Json object, const std::string& label) {
    Fields fields(std::move(object), options_.ignored);
    const std::vector<std::string> names = fields.names();
    Row row{place};
    if (const auto found = data::label_among(names, label)) row.label = fields.take(names[*found]);
    // Beside a classifier's text, a "conversation" or a "rejected" is a note on it.
    const bool has_text = std::ranges::any_of(hints::kTextColumns, [&](const char* name) { return fields.has(name); });
    if (completions_ == Completions::Optional && member(fields.rest(), "prompt").is_string()) {
      row.texts = {fields.take_string("prompt")};
      fields.refuse({"system", "system_prompt", "history"}, "a model with an encoder takes only a prompt");
      fields.take("completion");
    } else if (row.label.is_null() || !has_text || fields.has("messages") || fields.has("completion")) {
      read_chat(fields, row);
    }
    if (!row.chat && row.texts.empty()) row.texts = take_texts(fields, row.role);
    unused_.add(fields);
    visit_(row);
  }

  const UnusedFields& unused() const { return unused_; }

 private:
  void read_chat(Fields& fields, Row& row) const {
    fields.refuse({"chosen", "rejected", "preferred_output", "non_preferred_output"},
                  "training on preferences is not supported");
    const bool has_strings =
        member(fields.rest(), "prompt").is_string() && member(fields.rest(), "completion").is_string();
    row.chat = take_chat(fields, options_.ignored);
    row.is_plain_completion = has_strings && row.chat && row.chat->turns.size() == 2 && row.chat->tools.is_null() &&
                              row.chat->documents.is_null() && row.chat->template_arguments.is_null();
  }

  const data::Options& options_;
  const std::function<void(const Row&)>& visit_;
  Completions completions_;
  UnusedFields unused_;
};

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

void for_each_row(RowSource& source, const data::Options& options, const std::function<void(const Row&)>& visit,
                  Completions completions) {
  RowReader rows(options, visit, completions);
  source.for_each([&](const RowPlace& place, Json object) { rows.read(place, std::move(object), source.label()); });
  rows.unused().report(source.name(), options);
}

Texts bare_texts(const Row& row, const Tokenizer& tokenizer, int64_t most) {
  const auto shorten = [&](std::vector<int64_t>& ids, int64_t spare) {
    const int64_t excess = std::max<int64_t>(std::ssize(ids) - most, spare) - spare;
    const auto first = tokenizer.state().cuts_start ? ids.begin() : ids.end() - excess;
    ids.erase(first, first + excess);
  };
  Texts texts(row.texts.size());
  std::vector<size_t> lengths(texts.size());
  for (size_t k = 0; k < texts.size(); ++k) {
    tokenizer.state().pipeline.encode_bare(row.texts[k], [&](std::span<const int64_t> ids) {
      lengths[k] += ids.size();
      texts[k].insert(texts[k].end(), ids.begin(), ids.end());
      shorten(texts[k], 2);
    });
  }
  if (texts.size() == 2 && lengths[0] > lengths[1]) shorten(texts[1], 1);  // the longer one stays so
  return texts;
}

std::vector<Tokens> chat_examples(const Row& row, const Tokenizer& tokenizer, int64_t longest) {
  const Chat& chat = row.chat.value();
  if (tokenizer.has_chat_template() || !row.is_plain_completion) {
    return tokenizer.state().chat_format().examples(chat, longest);
  }
  return {
      plain_completion(chat.turns[0].content.get<std::string>(), chat.turns[1].content.get<std::string>(), tokenizer)};
}

bool reads_text(const Model& model) {
  return takes_tokens(model) || (has_encoder(model) && hints::kTokenIds.fits(model.inputs()[0].name));
}

bool holds_text(const std::string& path, const Model& model, const data::Options& options) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(to_path(path), absent)) return false;
  if (data::describes_boxes(path, model.inputs())) return false;
  const std::shared_ptr<const File> file = File::open(path);
  if (data::holds_arrays(*file) || data::medium_of(*file) != data::Medium::None) return false;
  if (within(path, [&] { return holds_json(file, options); })) return true;
  // Without its column of text, a table may hold token ids.
  if (!reads_text(model) || std::ranges::any_of(options.ignored, data::is_text_column)) return false;
  return within(path, [&] { return data::find_text_layout(file, options).has_value(); });
}

void tokenize_rows(const std::string& path, const Tokenizer& tokenizer, const std::function<void(const Tokens&)>& visit,
                   const data::Options& options) {
  RowSource source = RowSource::of_file(path, options);
  for_each_row(source, options, [&](const Row& row) {
    if (!row.chat) return visit({tokenizer.state().pipeline.frame().around(bare_texts(row, tokenizer)).ids});
    for (const Tokens& example : chat_examples(row, tokenizer)) visit(example);
  });
}

}  // namespace regio::language
