// The way from regio's paths to std::filesystem, for the tools. It needs nothing of the library.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace regio {

/// Reads `path` as UTF-8. Left to itself, std::filesystem takes a string in another encoding on Windows.
inline std::filesystem::path to_path(std::string_view path) { return std::u8string(path.begin(), path.end()); }

}  // namespace regio
