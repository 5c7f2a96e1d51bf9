#include "tools/libregio/text/chat_forms.hpp"

#include <algorithm>
#include <map>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// A role counts as the template's own text, since some spell a special token from it, as in '<|' + role + '|>'. So
/// it must be a plain word.
std::string role_called(const Json& name) {
  static const std::map<std::string, std::string> usual{
      {"human", "user"},      {"gpt", "assistant"}, {"chatgpt", "assistant"}, {"bot", "assistant"},
      {"model", "assistant"}, {"function", "tool"}, {"observation", "tool"}};
  if (!name.is_string()) fail("it needs a \"role\", such as \"user\" or \"assistant\"");
  std::string word = lower_cased(name.get<std::string>());
  word.erase(word.find_last_not_of(' ') + 1).erase(0, word.find_first_not_of(' '));
  if (word.empty() || word.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos) {
    fail("its role \"{}\" is not one word, such as \"user\" or \"assistant\"", word.substr(0, 40));
  }
  return usual.contains(word) ? usual.at(word) : word;
}

void require_used_up(const Fields& fields, const char* whole) {
  for (const auto& field : fields.rest().items()) {
    if (!is_blank(field.value())) fail(ErrorKind::Unsupported, "\"{}\" in {} is not supported", field.key(), whole);
  }
}

std::string text_of_part(const Json& given) {
  if (given.is_string()) return given.get<std::string>();
  Fields part = within("a part of its content", [&] { return Fields(given); });
  const Json type = part.take("type");
  if (!type.is_null() && type != "text" && type != "input_text" && type != "output_text") {
    fail(ErrorKind::Unsupported, "its content has a part of the type {}, but only text is supported", type.dump());
  }
  part.take("cache_control");
  const Json text = part.take("text");
  require_used_up(part, "a part of the content");
  if (!text.is_string()) fail("a part of its content has no \"text\"");
  return text.get<std::string>();
}

Json content_of(Json content, const Turn& turn) {
  const bool is_in_parts = content.is_array() && !content.empty() && member(content[0], "type").is_string();
  if (turn.role == "tool" && !content.is_null() && !is_in_parts) return content;
  if (content.is_array()) {
    std::string text;
    for (const Json& part : content) text += text_of_part(part);
    return text;
  }
  if (content.is_null() && !turn.calls.empty()) return "";
  if (!content.is_string()) fail("its \"content\" must be a string, or a list of parts");
  return content;
}

/// From {"function": {"name": ..., "arguments": ...}}, or from the inner object alone.
ToolCall call_of(const Json& given) {
  Fields call(given);
  const Json id = call.take("id");
  call.take("index");
  if (const Json type = call.take("type"); !type.is_null() && type != "function") {
    fail(ErrorKind::Unsupported, "the type {} is not supported", type.dump());
  }
  if (call.has("function")) {
    Fields function(call.take("function"));
    require_used_up(call, "a call");
    call = std::move(function);
  }
  ToolCall made{call.take_string("name"), member(call.rest(), "arguments"), id};
  const Json arguments = call.take_structure("arguments");
  if (arguments.is_null()) made.arguments = Json::object();
  if (!arguments.is_null() && !arguments.is_object()) fail("its \"arguments\" must be a JSON object");
  require_used_up(call, "a call");
  return made;
}

/// `given` is one, a list, or null.
void add_calls(const Json& given, Turn& turn) {
  for (const Json& call : given.is_object() ? Json::array({given}) : given) {
    turn.calls.push_back(within(fmt::format("call {}", turn.calls.size() + 1), [&] { return call_of(call); }));
  }
}

bool trains_by_weight(const Json& weight, const std::string& role) {
  const auto is = [&](bool trains) {
    return weight == Json(trains) || weight == Json(trains ? 1 : 0) || weight == (trains ? "1" : "0");
  };
  if (is(false)) return false;
  if (!weight.is_null() && !is(true)) {
    fail(ErrorKind::Unsupported, "its \"weight\" is {}, but only 0 and 1 are supported", weight.dump());
  }
  if (!weight.is_null() && role != "assistant") {
    fail(ErrorKind::Unsupported, "it has a \"weight\" of 1, but only the assistant's messages can train");
  }
  return role == "assistant";
}

/// ShareGPT says "from" and "value", and has a role for calls.
Turn turn_of(Fields message) {
  Turn turn{.role = role_called(message.take(message.has("role") ? "role" : "from"))};
  const char* content = !message.has("content") && message.has("value") ? "value" : "content";
  if (turn.role == "function_call") {
    turn.role = "assistant";
    add_calls(message.take_structure(content), turn);
  }
  add_calls(message.take_structure("tool_calls"), turn);
  add_calls(message.take_structure("function_call"), turn);
  turn.content = content_of(message.take(content), turn);
  if (turn.content.is_string()) require_utf8(turn.content.get_ref<const std::string&>());
  turn.trains = trains_by_weight(message.take("weight"), turn.role);
  for (const auto& field : message.rest().items()) {
    if (!is_blank(field.value())) turn.others[field.key()] = field.value();
  }
  return turn;
}

class ChatReader {
 public:
  explicit ChatReader(std::span<const std::string> ignored = {}) : ignored_(ignored) {}

  void add(const std::string& place, Json message) {
    chat.turns.push_back(within(place, [&] { return turn_of(Fields(std::move(message), ignored_)); }));
    chat.turns.back().place = place;
  }
  void add_text(const char* name, const char* role, Json content) {
    add(fmt::format("\"{}\"", name), {{"role", role}, {"content", std::move(content)}});
  }
  void add_list(const char* name, Json messages, const std::string& of_what = "") {
    if (!messages.is_array() || messages.empty()) fail("\"{}\" must be a list of one or more messages", name);
    for (size_t k = 0; k < messages.size(); ++k)
      add(fmt::format("message {}{}", k + 1, of_what), std::move(messages[k]));
  }

  /// Either may be a string or a list of messages. Only the completion trains.
  void add_exchange(Fields& row, const char* prompt, const char* completion) {
    for (const Json& pair : row.take_structure("history")) {
      if (!pair.is_array() || pair.size() != 2) fail("\"history\" must be a list of pairs of a prompt and its answer");
      add_text("history", "user", pair[0]);
      add_text("history", "assistant", pair[1]);
    }
    const size_t first = chat.turns.size();
    add_side(row, prompt, "user");
    for (Turn& turn : std::span(chat.turns).subspan(first)) turn.trains = false;
    for (const char* name : {"input", "context"}) {  // of Alpaca and Dolly
      if (!row.has(name) || prompt == std::string_view("prompt") || chat.turns.back().role != "user") continue;
      const std::string more = row.take_string(name);
      auto& words = chat.turns.back().content.get_ref<std::string&>();
      words += words.empty() || more.empty() ? more : "\n\n" + more;
    }
    add_side(row, completion, "assistant");
  }

  void add_system(Fields& row) {
    for (const char* name : {"system", "system_prompt"}) {
      Json system = row.take(name);
      if (is_blank(system) || (chat.turns[0].role == "system" && chat.turns[0].content == system)) continue;
      add_text(name, "system", std::move(system));
      std::rotate(chat.turns.begin(), chat.turns.end() - 1, chat.turns.end());
    }
  }

  Chat chat;

 private:
  void add_side(Fields& row, const char* name, const char* role) {
    if (!member(row.rest(), name).is_array()) return add_text(name, role, row.take_string(name));
    add_list(name, row.take(name), fmt::format(" of \"{}\"", name));
  }

  std::span<const std::string> ignored_;
};

Json take_list(Fields& row, const char* name) {
  Json list = row.take_structure(name);
  if (!list.is_null() && !list.is_array()) fail("\"{}\" must be a list, but is a JSON {}", name, list.type_name());
  return list;
}

/// OpenAI's older "functions", and ShareGPT's "tools", lack the wrapping that templates expect.
Json take_tools(Fields& row, bool is_share_gpt) {
  Json tools;
  for (const char* name : {"tools", "functions"}) {
    for (const Json& tool : take_list(row, name)) {
      const bool is_bare = (is_share_gpt || name == std::string_view("functions")) && tool.contains("name");
      tools.push_back(is_bare ? Json{{"type", "function"}, {"function", tool}} : tool);
    }
  }
  row.take("parallel_tool_calls");  // the calls themselves show it
  return tools;
}

}  // namespace

Chat chat_of(const std::vector<Message>& messages) {
  Json list = Json::array();
  for (const Message& message : messages) list.push_back({{"role", message.role}, {"content", message.content}});
  ChatReader reader;
  reader.add_list("messages", list);
  return std::move(reader.chat);
}

std::optional<Chat> take_chat(Fields& row, std::span<const std::string> ignored) {
  ChatReader reader(ignored);
  const char* list = row.first_of({"messages", "conversations", "conversation"});
  // Alpaca's rows often come with a "prompt" that is made of all the rest, even of the answer.
  const bool is_alpaca = row.has("instruction") && row.has("output") && !row.has("completion");
  const char* prompt = is_alpaca ? "instruction" : row.first_of({"prompt", "instruction", "question", "input"});
  const char* completion = row.first_of({"completion", "output", "response", "answer"});
  // Beside a text, the looser names are mostly notes on it.
  const bool is_exchange = row.has("text") ? row.has("completion") || (row.has("instruction") && completion != nullptr)
                                           : row.first_of({"prompt", "instruction", "completion"}) != nullptr ||
                                                 (prompt != nullptr && completion != nullptr);
  if (list != nullptr) {
    reader.add_list(list, row.take_structure(list));
  } else if (is_exchange) {
    reader.add_exchange(row, prompt != nullptr ? prompt : "prompt", completion != nullptr ? completion : "completion");
  } else {
    return std::nullopt;
  }
  reader.add_system(row);
  Chat& chat = reader.chat;
  chat.tools = take_tools(row, list != nullptr && list != std::string_view("messages"));
  chat.documents = take_list(row, "documents");
  chat.template_arguments = row.take_structure("chat_template_kwargs");
  if (!chat.template_arguments.is_null() && !chat.template_arguments.is_object()) {
    fail("\"chat_template_kwargs\" must be a JSON object");
  }
  row.refuse({"image", "images", "audio", "audios", "video", "videos"}, "a chat can hold only text");
  row.refuse({"weight"}, "only a message can have a weight");
  row.refuse({"history", "completion"}, "its messages are the whole chat");
  return std::move(chat);
}

}  // namespace regio::language
