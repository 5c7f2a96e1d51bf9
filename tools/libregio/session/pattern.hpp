#pragma once

#include <functional>
#include <string>

namespace regio {

/// Says whether an ECMAScript regular expression finds a match in a name. An empty one matches nothing.
std::function<bool(const std::string&)> name_matcher(const std::string& pattern);

}  // namespace regio
