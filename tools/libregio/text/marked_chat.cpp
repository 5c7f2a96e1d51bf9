#include "tools/libregio/text/marked_chat.hpp"

#include "tools/libregio/text/jinja/strings.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// What templates call the thoughts before an answer.
constexpr const char* kThoughtFields[] = {"reasoning_content", "thinking", "reasoning"};

jinja::Value unmarked(const Json& json) {
  return jinja::Value::from_json(json, [](const std::string& text) { return MarkedText(text); });
}

Json arguments_in_style(const Json& given, CallStyle::Arguments style) {
  if (style == CallStyle::Arguments::Object && given.is_string()) return parse_json(given.get<std::string>());
  if (style != CallStyle::Arguments::Text || given.is_string()) return given;
  const jinja::Value value = unmarked(given);
  jinja::Allowance allowance(value.weight());
  return jinja::to_json(value, {}, allowance).bytes();
}

}  // namespace

MarkedChat::MarkedChat(const Chat& chat, const jinja::Template& source, jinja::Variables constants, CallStyle style)
    : template_(source), variables_(std::move(constants)), style_(style) {
  add_template_arguments(chat.template_arguments);
  variables_["tools"] = list_of_parts(chat.tools, "\"tools\": tool");
  variables_["documents"] = list_of_parts(chat.documents, "\"documents\": document");
  for (const Turn& turn : chat.turns) {
    first_origins_.push_back(given_.size());
    messages_.push_back(turn_value(turn));
    has_calls_.push_back(!turn.calls.empty());
  }
  first_origins_.push_back(given_.size());
}

void MarkedChat::add_template_arguments(const Json& arguments) {
  for (const auto& argument : arguments.items()) {
    const std::string& name = argument.key();
    if (name == "messages" || name == "tools" || name == "documents" || name == "add_generation_prompt") {
      fail("\"chat_template_kwargs\" cannot set \"{}\"", name);
    }
    if (!template_.words().contains(name) && !is_blank(argument.value())) {
      fail("the chat template does not read \"{}\" of \"chat_template_kwargs\". data::Options::ignored leaves them out",
           name);
    }
    if (!argument.value().is_null()) variables_[name] = unmarked(argument.value());
  }
}

jinja::Value MarkedChat::marked(const Json& json) {
  return jinja::Value::from_json(json, [&](const std::string& text) {
    if (given_.size() + text.size() > INT32_MAX) fail(ErrorKind::Limit, "the chat is larger than 2 GiB");
    given_ += text;
    return MarkedText(text, given_.size() - text.size());
  });
}

jinja::Value MarkedChat::part(const Json& json, std::string name, Need in_answer, Need in_context) {
  const Origin begin = given_.size();
  jinja::Value value = marked(json);
  parts_.push_back({std::move(name), begin, static_cast<Origin>(given_.size()), in_answer, in_context});
  return value;
}

/// Each template has its own choice of what it shows of a tool.
jinja::Value MarkedChat::list_of_parts(const Json& list, const char* noun) {
  if (list.is_null()) return jinja::None{};
  jinja::List values;
  for (const Json& item : list) {
    values.push_back(part(item, fmt::format("{} {}", noun, values.size() + 1), Need::Something, Need::Something));
  }
  return values;
}

jinja::Value MarkedChat::call_value(const ToolCall& call, const std::string& name) {
  const Json arguments = arguments_in_style(call.arguments, style_.arguments);
  // A template for one function has no need of its name.
  const Need of_name = is_blank(arguments) ? Need::Everything : Need::Nothing;
  const jinja::Dict function{{"name", "arguments"},
                             {part(call.name, name, of_name, of_name),
                              part(arguments, name + ", or its arguments", Need::Everything, Need::Everything)}};
  jinja::Dict fields{{"type", "function"}, {"function", function}};
  if (!call.id.is_null()) jinja::assign_in(fields, "id", marked(call.id));
  return fields;
}

jinja::Value MarkedChat::turn_value(const Turn& turn) {
  // OpenAI's newer name for the system is known to few templates.
  const bool is_renamed = turn.role == "developer" && !template_.words().contains(turn.role);
  // An earlier answer may lose the thoughts in its words, and words before a call may count as thoughts.
  const Need of_answer = turn.calls.empty() ? Need::Something : Need::Nothing;
  jinja::Value content = part(turn.content, fmt::format("the content of {} (role \"{}\")", turn.place, turn.role),
                              Need::Everything, turn.role == "assistant" ? of_answer : Need::Everything);
  if (style_.null_content && !turn.calls.empty() && !content.is_true()) content = jinja::None{};
  jinja::Dict fields{{"role", "content"}, {is_renamed ? "system" : turn.role, content}};

  jinja::List calls;
  for (const ToolCall& call : turn.calls) {
    calls.push_back(call_value(call, fmt::format("call {} in the \"tool_calls\" of {}", calls.size() + 1, turn.place)));
  }
  if (!calls.empty()) jinja::assign_in(fields, "tool_calls", calls);
  for (const auto& field : turn.others.items()) add_other_field(turn, field.key(), field.value(), fields);
  return fields;
}

void MarkedChat::add_other_field(const Turn& turn, const std::string& key, const Json& value, jinja::Dict& fields) {
  const auto is_known = [&](const std::string& word) { return template_.words().contains(word); };
  const std::string name = fmt::format("\"{}\" of {}", key, turn.place);
  if (std::ranges::count(kThoughtFields, key) > 0) {
    const auto* known = std::ranges::find_if(kThoughtFields, is_known);
    const std::string spelling = is_known(key) || known == std::end(kThoughtFields) ? key : *known;
    return jinja::assign_in(fields, spelling, part(value, name, Need::Everything, Need::Nothing));
  }
  // These only tie a result to its call, as their order does too.
  const bool is_harmless = key == "id" || (turn.role == "tool" && (key == "tool_call_id" || key == "name"));
  if (!is_harmless && !is_known(key)) {
    fail("the chat template does not read {}. data::Options::ignored leaves it out", name);
  }
  const Need need = is_harmless ? Need::Nothing : Need::Something;
  jinja::assign_in(fields, key, part(value, name, need, need));
}

MarkedText MarkedChat::lay_out(std::span<const size_t> turns, bool open_answer) const {
  jinja::List messages;
  for (const size_t turn : turns) messages.push_back(messages_[turn]);
  jinja::Variables variables = variables_;
  variables["messages"] = std::move(messages);
  variables["add_generation_prompt"] = open_answer;
  return within("the chat template", [&] { return template_.render(variables); });
}

void MarkedChat::require_answer(const MarkedText& text, size_t turn) const {
  require_shown(text, first_origin(turn), first_origin(turn + 1), &Part::in_answer);
}

void MarkedChat::require_context(const MarkedText& text, size_t turn) const {
  require_shown(text, kTemplateOrigin, first_origin(turn), &Part::in_context);
}

void MarkedChat::require_shown(const MarkedText& text, Origin begin, Origin end, Need Part::*need) const {
  std::vector<bool> is_shown(end - begin);
  for (const Origin origin : text.origins()) {
    if (origin >= begin && origin < end) is_shown[origin - begin] = true;
  }
  for (auto at = std::ranges::lower_bound(parts_, begin, {}, &Part::begin); at != parts_.end() && at->begin < end;
       ++at) {
    const Part& part = *at;
    if (part.*need == Need::Nothing) continue;
    std::string lost;
    bool shows_some = false;
    for_each_character(std::string_view(given_).substr(part.begin, part.end - part.begin),
                       [&](int32_t code, std::string_view bytes) {
                         if (is_white_space(code)) return;
                         const bool shown = is_shown[bytes.data() - given_.data() - begin];
                         shows_some |= shown;
                         if (!shown) lost += bytes;
                       });
    if (lost.empty() || (shows_some && (part.*need == Need::Something || is_markup(lost)))) continue;
    const std::string_view start = std::string_view(lost).substr(0, 24);
    fail("the chat template leaves out {}{}. Use a template that shows it, or take it out of the chat",
         shows_some ? fmt::format("\"{}...\" in ", Utf8Stream().add(start)) : "", part.name);
  }
}

/// Whether it is made of words that the template looks for, and so acts on, such as "</think>" and "/no_think".
bool MarkedChat::is_markup(std::string_view text) const {
  while (!text.empty()) {
    size_t longest = 0;
    for (const std::string& word : template_.words()) {
      const bool is_tag = word.find_first_of("<[/") != std::string::npos;
      if (is_tag && text.starts_with(word)) longest = std::max(longest, word.size());
    }
    if (longest == 0) return false;
    text.remove_prefix(longest);
  }
  return true;
}

}  // namespace regio::language
