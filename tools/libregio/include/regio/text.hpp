// The optional library regio::text: tokenizers, chats, text as data, and answers as text.
#pragma once

#include <string_view>

#include "regio/data.hpp"
#include "regio/generator.hpp"

namespace regio::language {

struct Message {
  std::string role;  ///< Such as "system", "user" or "assistant".
  std::string content;
};

struct Tokens {
  std::vector<int64_t> ids;
  /// For a chat, one for each id: true for the assistant's tokens, up to and with each end of turn. Otherwise empty.
  std::vector<bool> trains;
};

/// A tokenizer.json, and the chat template and settings beside it. It never changes, copies share it, and any number of
/// threads may use it at once. All text is UTF-8.
class REGIO_API Tokenizer {
 public:
  /// From a folder that holds tokenizer.json, or from that file.
  static Tokenizer load(const std::string& path);
  /// From the folder of a model, or else from the one above. `model_path` is as for Model::load.
  static Tokenizer beside(const std::string& model_path);
  /// The one beside the model's file, unless `path` names another as for `load`.
  static Tokenizer of(const Model& model, const std::string& path = "");
  /// All that these may read for `path`, whether or not they exist.
  static std::vector<std::string> possible_files(const std::string& path);

  /// With the tokens that the file puts around a text, unless it starts with them. Special tokens in `text` act as
  /// such.
  std::vector<int64_t> encode(std::string_view text) const;
  /// Without special tokens.
  std::string decode(std::span<const int64_t> ids) const;

  bool has_chat_template() const;
  /// A chat, laid out by the template. Special tokens in a message's content stay text. Throws if the template leaves
  /// a message out. Earlier answers that it lays out otherwise than a last one do not train here.
  Tokens encode_chat(const std::vector<Message>& chat) const;
  /// The same, followed by the opening of the assistant's turn.
  std::vector<int64_t> encode_prompt(const std::vector<Message>& chat) const;

  /// The end of a turn, and the end tokens that the settings name.
  std::vector<int64_t> end_tokens() const;
  /// The most tokens that the model takes, or 0 if the settings do not say.
  int64_t context_length() const;

  struct State;
  const State& state() const { return *state_; }

 private:
  explicit Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

struct Answer : Generated {
  std::string text;  ///< Without the end token.
};

/// Hears of each token, with the whole characters that it completes, which may be none.
using TokenListener = std::function<void(int64_t token, std::string_view text)>;

/// The tokens that ask `model` a user's question: a turn of a chat if the tokenizer has a template and the model no
/// encoder, and otherwise the text as it is. Tokenizer::encode gives the latter for any model.
REGIO_API std::vector<int64_t> prompt_for(const Model& model, const Tokenizer& tokenizer, const std::string& text);
/// Likewise for a chat. Any but a lone message of the user needs the template.
REGIO_API std::vector<int64_t> prompt_for(const Model& model, const Tokenizer& tokenizer,
                                          const std::vector<Message>& chat);

/// Continues `prompt`, or answers it if the model has an encoder. The tokenizer gives the end tokens and the context
/// length where `options` do not.
REGIO_API Answer answer(Generator& generator, const Tokenizer& tokenizer, std::span<const int64_t> prompt,
                        GenerateOptions options = {}, const TokenListener& on_token = {},
                        const CancelCheck& cancelled = {});

/// Of data::Options, these apply: label, ignored, encoding, scratch_directory, max_row_bytes and on_note.
struct TextOptions : data::Options {
  /// Longer rows are cut. With 0, a text that passes the context length goes on in further examples, such a chat is
  /// refused, and only what a classifier reads is cut.
  int64_t max_length = 0;
};

/// Whether the file is one for the functions below: JSON, or a CSV file with a column of text for a model that
/// takes tokens.
REGIO_API bool holds_text(const std::string& path, const Model& model, const data::Options& options = {});

/// Rows of `text`, perhaps `text_pair`, and `label` for a classifier. For a language model, rows of chats or of `text`;
/// the label of each token is then the next one. Every input of the model is supplied. For a model with an
/// encoder, rows of `prompt` and `completion`.
REGIO_API std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model, const Tokenizer& tokenizer,
                                                const TextOptions& options = {});
/// The same rows without labels.
REGIO_API std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model,
                                                   const Tokenizer& tokenizer, const TextOptions& options = {});
/// Visits the tokens of each row, uncut. A chat whose template changes earlier turns is visited several times.
REGIO_API void tokenize_rows(const std::string& path, const Tokenizer& tokenizer,
                             const std::function<void(const Tokens&)>& visit, const data::Options& options = {});

}  // namespace regio::language
