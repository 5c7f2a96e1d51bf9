// What a directory holds. Paths are UTF-8.
#pragma once

#include <set>
#include <string>

namespace regio {

bool is_directory(const std::string& path);
/// Empty where `path` is no directory.
std::set<std::string> names_in(const std::string& path);

}  // namespace regio
