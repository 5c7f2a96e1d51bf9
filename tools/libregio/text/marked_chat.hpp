// A chat as a template's variables, and the proof that the template has shown all of it.
#pragma once

#include "tools/libregio/text/chat_forms.hpp"
#include "tools/libregio/text/jinja/template.hpp"

namespace regio::language {

/// How a template wants to be given calls.
struct CallStyle {
  enum class Arguments { Object, AsGiven, Text };
  Arguments arguments = Arguments::Object;
  bool null_content = false;  ///< Whether a message of calls alone has none for its content, instead of "".
};

/// Numbers the bytes of a chat: first those of the tools and documents, then those of one turn after another.
class MarkedChat {
 public:
  /// `constants` are variables such as bos_token. `source` must outlive it.
  MarkedChat(const Chat& chat, const jinja::Template& source, jinja::Variables constants, CallStyle style);

  /// Of the turns with these numbers.
  MarkedText lay_out(std::span<const size_t> turns, bool open_answer) const;
  /// The bytes of earlier turns lie below it. `turn` may be the number of turns.
  Origin first_origin(size_t turn) const { return first_origins_[turn]; }
  bool has_calls(size_t turn) const { return has_calls_[turn]; }

  /// Throws, naming it, if `text` lacks a part of the turn.
  void require_answer(const MarkedText& text, size_t turn) const;
  /// Likewise for all that comes before the turn. Templates are free to drop the thoughts of earlier answers.
  void require_context(const MarkedText& text, size_t turn) const;

 private:
  enum class Need { Nothing, Something, Everything };
  struct Part {
    std::string name;
    Origin begin;
    Origin end;
    Need in_answer;
    Need in_context;
  };

  jinja::Value marked(const Json& json);
  jinja::Value part(const Json& json, std::string name, Need in_answer, Need in_context);
  jinja::Value list_of_parts(const Json& list, const char* noun);
  jinja::Value call_value(const ToolCall& call, const std::string& name);
  jinja::Value turn_value(const Turn& turn);
  void add_other_field(const Turn& turn, const std::string& key, const Json& value, jinja::Dict& fields);
  void add_template_arguments(const Json& arguments);

  void require_shown(const MarkedText& text, Origin begin, Origin end, Need Part::*need) const;
  bool is_markup(std::string_view text) const;

  const jinja::Template& template_;
  jinja::Variables variables_;
  CallStyle style_;
  jinja::List messages_;
  std::string given_ = " ";  ///< Each byte at its origin.
  std::vector<Origin> first_origins_;
  std::vector<bool> has_calls_;
  std::vector<Part> parts_;  ///< In the order of their origins.
};

}  // namespace regio::language
