// Chats in the forms that people have, brought into the one that templates read.
#pragma once

#include <optional>

#include "regio/text.hpp"
#include "tools/libregio/text/fields.hpp"

namespace regio::language {

struct ToolCall {
  std::string name;
  Json arguments;  ///< An object, or its JSON text.
  Json id;         ///< May be null.
};

struct Turn {
  std::string place;  ///< Names it in an error, as "message 2" does.
  std::string role;   ///< One word in lower case.
  Json content;       ///< A string. A tool's may be any JSON.
  std::vector<ToolCall> calls;
  Json others = Json::object();  ///< Its other fields, of which none is blank.
  bool trains = false;
};

// NOLINTNEXTLINE(bugprone-exception-escape): a null Json throws nothing, though its constructor could
struct Chat {
  std::vector<Turn> turns;
  /// These three may be null.
  Json tools;
  Json documents;
  Json template_arguments;
};

Chat chat_of(const std::vector<Message>& messages);

/// Takes the fields of a chat out of a row; nothing if it holds none. The `ignored` fields of messages are left out.
std::optional<Chat> take_chat(Fields& row, std::span<const std::string> ignored);

}  // namespace regio::language
