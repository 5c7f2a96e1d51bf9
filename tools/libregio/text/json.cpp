#include "tools/libregio/text/json.hpp"

#include <array>

namespace regio::language {

Json parse_json(std::string_view text, const Json::parser_callback_t& keep) {
  constexpr int kDeepestJson = 64;
  constexpr int kMostMembers = 20'000;  // the library looks through the earlier ones for each key and each object
  std::array<int, kDeepestJson + 2> members{};
  return reading_json([&] {
    return Json::parse(text, [&](int depth, Json::parse_event_t event, Json& part) {
      if (depth > kDeepestJson) fail(ErrorKind::Limit, "the JSON is nested more than {} deep", kDeepestJson);
      if (keep && !keep(depth, event, part)) return false;
      using Event = Json::parse_event_t;
      if (event == Event::object_start || event == Event::array_start) members[depth + 1] = 0;
      if ((event == Event::key || event == Event::object_start) && ++members[depth] > kMostMembers) {
        fail(ErrorKind::Limit, "the JSON has more than {} keys and objects side by side", kMostMembers);
      }
      return true;
    });
  });
}

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::string complaint_of(const Json::exception& error) {
  const std::string message = error.what();
  const size_t start = message.find("] ") + 2;
  return message.substr(start, message.find("; last read") - start);  // what was read may be megabytes
}

}  // namespace regio::language
