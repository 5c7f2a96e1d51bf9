// Laying out a chat, and finding the assistant's part in it.
#pragma once

#include "regio/text.hpp"
#include "tools/libregio/text/jinja/template.hpp"
#include "tools/libregio/text/tokenizer/pipeline.hpp"

namespace regio::language {

/// A chat is JSON: {"messages": [{"role": ..., "content": ...}, ...]}, and perhaps "tools".
Json chat_of(const std::vector<Message>& messages);

class ChatFormat {
 public:
  /// `constants` are the template's variables such as bos_token. `pipeline` must outlive the format.
  ChatFormat(std::string_view source, jinja::Variables constants, const Pipeline& pipeline);

  Tokens encode(const Json& chat, bool open_answer) const;
  /// The special token that follows an answer, if there is one.
  std::optional<int64_t> end_of_turn() const { return end_of_turn_; }

 private:
  struct Span {
    size_t begin;
    size_t end;
  };

  MarkedText lay_out(const Json& chat, bool open_answer) const;
  void study_turns();
  std::vector<Span> answers_in(const MarkedText& text, const std::vector<Cut>& cuts) const;

  jinja::Template template_;
  jinja::Variables constants_;
  const Pipeline& pipeline_;
  std::string opening_;  ///< What a prompt has after its last message.
  std::optional<int64_t> end_of_turn_;
};

}  // namespace regio::language
