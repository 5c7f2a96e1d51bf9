// JSON from files that anybody may have written.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/libregio/text/errors.hpp"

namespace regio::language {

using Json = nlohmann::ordered_json;

/// Throws ErrorKind::Invalid for what is no JSON, and ErrorKind::Limit past 64 levels. `keep` sees each part as it is
/// read, and may drop it.
Json parse_json(std::string_view text, const Json::parser_callback_t& keep = {});

/// Null if `object` is no object or lacks the key.
const Json& member(const Json& object, const char* key);

/// Throws if the member has another type.
template <class T>
T member_or(const Json& object, const char* key, T otherwise) {
  const Json& found = member(object, key);
  return found.is_null() ? otherwise : found.get<T>();
}

/// The library's message, without its error number.
std::string complaint_of(const Json::exception& error);

/// Runs `work`, which reads JSON of a known form, and reports any other form as ErrorKind::Invalid.
template <class Work>
auto reading_json(const Work& work) {
  try {
    return work();
  } catch (const Json::exception& error) {
    fail("{}", complaint_of(error));
  }
}

}  // namespace regio::language
