// Laying out a chat, and finding the assistant's part in it.
#pragma once

#include <exception>

#include "tools/libregio/text/marked_chat.hpp"
#include "tools/libregio/text/tokenizer/pipeline.hpp"

namespace regio::language {

/// The number of tokens up to and with the last one that trains.
int64_t trained_length(const Tokens& tokens);

/// One template, and what trying it out has shown. One that cannot be read fails when it is used, since plain text
/// needs none.
class ChatTemplate {
 public:
  /// `constants` are the template's variables such as bos_token. `place` names it in an error.
  ChatTemplate(const std::string& place, std::string_view source, jinja::Variables constants);

  /// The result must not outlive the template.
  MarkedChat marked(const Chat& chat) const;

 private:
  CallStyle find_call_style() const;

  std::optional<jinja::Template> template_;
  std::exception_ptr failure_;
  jinja::Variables constants_;
  CallStyle call_style_;
};

/// Its functions throw if the template leaves out a part of the chat.
class ChatFormat {
 public:
  /// `stated_ends` are the end tokens that the settings name. `pipeline` must outlive the format.
  ChatFormat(ChatTemplate usual, std::optional<ChatTemplate> for_tools, const Pipeline& pipeline,
             std::vector<int64_t> stated_ends);

  std::vector<int64_t> encode(const Chat& chat, bool open_answer) const;
  /// Each answer trains as it is laid out when it is the last, from the end of its prompt to its end token. That
  /// takes one example, or more if the template changes earlier turns. One whose `trained_length` passes
  /// `longest` may be returned alone.
  std::vector<Tokens> examples(const Chat& chat, int64_t longest = INT64_MAX) const;
  /// The token that closes an answer, if there is one.
  std::optional<int64_t> end_of_turn() const { return end_of_turn_; }

 private:
  struct Span {
    size_t begin;
    size_t end;
  };
  struct Layout {
    MarkedText text;
    std::vector<Span> answers;
  };

  MarkedChat marked(const Chat& chat) const;
  void study_turns();
  bool is_end(const Cut& cut) const;
  size_t end_of_answer(const MarkedText& text, size_t words_end) const;
  Layout as_last(const MarkedChat& chat, std::span<const size_t> turns) const;
  std::optional<Span> find_by_excerpt(const Chat& chat, const MarkedChat& marked, size_t turn, size_t next,
                                      const MarkedText& whole, size_t context_end) const;
  Tokens tokens_of(const Layout& layout) const;

  ChatTemplate usual_;
  std::optional<ChatTemplate> for_tools_;
  const Pipeline& pipeline_;
  std::vector<int64_t> stated_ends_;
  std::string opening_;  ///< What a prompt has after its last message.
  std::optional<int64_t> end_of_turn_;
  /// GLM's answers end with the token that opens the next turn, so a last one lacks it. Empty for other templates.
  std::string late_end_;
  std::string late_end_of_call_;
};

}  // namespace regio::language
