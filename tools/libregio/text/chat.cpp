#include "tools/libregio/text/chat.hpp"

#include <algorithm>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

bool is_special(const Cut& cut) { return cut.token != nullptr && cut.token->special; }

/// Where the last `opening` ends in what a template has put before an answer; at its end if there is none. Some
/// templates add lines to a prompt, such as "<think>", that they leave out of earlier turns.
size_t end_of_opening(std::string_view scaffold, std::string_view opening) {
  for (; !opening.empty(); opening = opening.substr(0, opening.substr(0, opening.size() - 1).rfind('\n') + 1)) {
    if (const size_t at = scaffold.rfind(opening); at != std::string_view::npos) return at + opening.size();
  }
  return scaffold.size();
}

/// A role is marked as the template's, since some spell a special token from it, as in '<|' + role + '|>'. So it must
/// be a plain word.
std::string role_of(const Json& message) {
  const Json& role = member(message, "role");
  if (!role.is_string()) fail("it needs a \"role\", such as \"user\" or \"assistant\"");
  std::string word = lower_cased(role.get<std::string>());
  if (word.empty() || word.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos) {
    fail("its role \"{}\" is not one word, such as \"user\" or \"assistant\"", word.substr(0, 40));
  }
  return word;
}

jinja::Value message_value(const Json& message) {
  const std::string role = role_of(message);
  const Json& content = member(message, "content");
  const bool calls_tools = message.contains("tool_calls") && !message["tool_calls"].empty();
  if (!content.is_string() && !calls_tools) fail("its \"content\" must be a string");
  if (content.is_string()) require_utf8(content.get_ref<const std::string&>());
  const bool answers = role == "assistant";
  jinja::Dict fields = *jinja::Value::from_json(message, answers ? Author::Answer : Author::Message).as<jinja::Dict>();
  jinja::assign_in(fields, "role", role);
  return fields;
}

}  // namespace

Json chat_of(const std::vector<Message>& messages) {
  Json list = Json::array();
  for (const Message& message : messages) list.push_back({{"role", message.role}, {"content", message.content}});
  return {{"messages", list}};
}

ChatFormat::ChatFormat(std::string_view source, jinja::Variables constants, const Pipeline& pipeline)
    : template_(source), constants_(std::move(constants)), pipeline_(pipeline) {
  study_turns();
}

MarkedText ChatFormat::lay_out(const Json& chat, bool open_answer) const {
  const Json& given = member(chat, "messages");
  if (!given.is_array() || given.empty()) fail("\"messages\" must be a list of one or more messages");
  jinja::List messages;
  for (const Json& message : given) {
    messages.push_back(within(fmt::format("message {}", messages.size() + 1), [&] { return message_value(message); }));
  }
  jinja::Variables variables = constants_;
  variables["messages"] = std::move(messages);
  variables["tools"] = jinja::Value::from_json(member(chat, "tools"), Author::Message);
  variables["documents"] = jinja::None{};
  variables["add_generation_prompt"] = open_answer;
  return within("the chat template", [&] { return template_.render(variables); });
}

/// Lays out a small chat, to see how an answer opens and ends.
void ChatFormat::study_turns() {
  const Json question = chat_of({{"user", "Q"}});
  const std::string closed = lay_out(question, false).bytes();
  const std::string open = lay_out(question, true).bytes();
  opening_ = {std::mismatch(open.begin(), open.end(), closed.begin(), closed.end()).first, open.end()};

  const MarkedText answered = lay_out(chat_of({{"user", "Q"}, {"assistant", "A"}}), false);
  const size_t answer = answered.find(Author::Answer, 0);
  for (const Cut& cut : pipeline_.cut_chat(answered)) {
    if (!end_of_turn_ && cut.begin > answer && is_special(cut)) end_of_turn_ = cut.token->id;
  }
}

/// An answer is what the model itself would write: it starts after the opening that a prompt ends with, and so takes in
/// whatever the template puts before the assistant's words. It ends with the next special token.
std::vector<ChatFormat::Span> ChatFormat::answers_in(const MarkedText& text, const std::vector<Cut>& cuts) const {
  std::vector<Span> answers;
  auto cut = cuts.begin();
  for (size_t done = 0, words = 0; (words = text.find(Author::Answer, done)) != std::string::npos;) {
    size_t scaffold = words;
    while (scaffold > done && text.author(scaffold - 1) == Author::Template) --scaffold;
    const size_t begin =
        scaffold + end_of_opening(std::string_view(text.bytes()).substr(scaffold, words - scaffold), opening_);

    if (end_of_turn_) {
      cut = std::find_if(cut, cuts.end(), [&](const Cut& next) { return next.end > words && is_special(next); });
      done = cut == cuts.end() ? text.size() : cut->end;
    } else {
      done = std::min(text.find(Author::Template, words), text.size());
    }
    answers.push_back({begin, done});
  }
  return answers;
}

Tokens ChatFormat::encode(const Json& chat, bool open_answer) const {
  const MarkedText text = lay_out(chat, open_answer);
  const std::vector<Cut> cuts = pipeline_.cut_chat(text);
  Tokens tokens;
  std::vector<size_t> first_tokens;
  for (const Cut& cut : cuts) {
    first_tokens.push_back(tokens.ids.size());
    for (const int64_t id : pipeline_.encode_cut(text.bytes(), cut)) tokens.ids.push_back(id);
  }

  // The first token that holds a byte from `offset` on. Inside a piece, it is where the piece's start alone differs.
  const auto token_at = [&](size_t offset) {
    const auto cut =
        std::partition_point(cuts.begin(), cuts.end(), [&](const Cut& each) { return each.end <= offset; });
    if (cut == cuts.end()) return tokens.ids.size();
    const size_t first = first_tokens[cut - cuts.begin()];
    if (cut->begin == offset) return first;
    const std::vector<int64_t> start = pipeline_.encode_cut(text.bytes(), {cut->begin, offset, cut->token});
    const auto piece = tokens.ids.begin() + static_cast<ptrdiff_t>(first);
    return first + (std::mismatch(piece, tokens.ids.end(), start.begin(), start.end()).first - piece);
  };
  tokens.trains.resize(tokens.ids.size());
  for (const Span& answer : answers_in(text, cuts)) {
    const size_t end = token_at(answer.end);
    for (size_t at = token_at(answer.begin); at < end; ++at) tokens.trains[at] = true;
  }
  return tokens;
}

}  // namespace regio::language
