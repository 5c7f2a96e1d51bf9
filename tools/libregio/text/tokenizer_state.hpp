#pragma once

#include "tools/libregio/text/chat.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {

struct [[gnu::visibility("hidden")]] Tokenizer::State {
  State(const std::string& folder, std::string_view tokenizer_json);

  /// Throws if there is no template.
  const ChatFormat& chat_format() const;

  Pipeline pipeline;
  std::optional<ChatFormat> chat;
  std::vector<int64_t> end_tokens;  ///< The most apt first.
  int64_t context_length = 0;
  std::optional<int64_t> pad_token;
  bool cuts_start = false;  ///< Whether a text that is too long loses its start instead of its end.
};

/// The JSON of a file in a model's folder. Null if there is no such file.
Json settings_at(const std::string& path);

/// Turns one token after another into whole characters.
class TextStream {
 public:
  /// Tokens that `continue_text` keep the blank that they start with.
  TextStream(const Pipeline& pipeline, bool continue_text) : pipeline_(pipeline), first_(!continue_text) {}

  std::string add(int64_t id);
  std::string finish() { return characters_.finish(); }

 private:
  const Pipeline& pipeline_;
  bool first_;
  Utf8Stream characters_;
};

}  // namespace regio::language
