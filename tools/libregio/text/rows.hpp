// What a row of text holds.
#pragma once

#include "tools/libregio/text/row_source.hpp"
#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {

/// What a text is to a search.
enum class TextRole : uint8_t { Plain, Query, Document };

struct Row {
  RowPlace place;
  std::optional<Chat> chat;
  std::vector<std::string> texts;    ///< One or a pair, unless it is a chat.
  bool is_plain_completion = false;  ///< The chat is just the strings "prompt" and "completion".
  Json label;                        ///< Null if there is none.
  TextRole role = TextRole::Plain;   ///< As the name of a lone text tells.
};

/// Whether a row with a "prompt" must have its "completion".
enum class Completions { Needed, Optional };

/// What `visit` throws is given the row's place. A note names the fields that nothing has read.
void for_each_row(RowSource& source, const data::Options& options, const std::function<void(const Row&)>& visit,
                  Completions completions = Completions::Needed);

/// Whether the model, or its encoder, takes tokens.
bool reads_text(const Model& model);
/// The data set that suits the rows and the model.
std::unique_ptr<Dataset> open_rows(RowSource source, const Model& model, const Tokenizer& tokenizer,
                                   const TextOptions& options, bool labelled);

/// The tokens of each text, without the frame around them. Of one that has more than `most`, only a few more are kept:
/// enough to cut the texts to `most` as if they were whole.
Texts bare_texts(const Row& row, const Tokenizer& tokenizer, int64_t most = INT64_MAX);
/// For a row with a chat: see ChatFormat::examples.
std::vector<Tokens> chat_examples(const Row& row, const Tokenizer& tokenizer, int64_t longest = INT64_MAX);

}  // namespace regio::language
