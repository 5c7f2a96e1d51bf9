#pragma once

#include <nlohmann/json.hpp>

namespace regio::cli {

using Json = nlohmann::ordered_json;

/// One line. Names come from files, so invalid UTF-8 is replaced and all but ASCII is escaped.
inline std::string to_line(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

}  // namespace regio::cli
