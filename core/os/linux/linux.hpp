// What the sources of this folder share. They serve Android too.
#pragma once

#include <string>
#include <vector>

#include "core/os/caches.hpp"

namespace regio {

/// A short file in which the system describes itself. Empty if it cannot be read.
std::string read_system_file(const std::string& path);

/// `available_processors` for these `allowed` ones, as Linux describes them in the folders sys and proc under `root`.
int available_processors(const std::vector<int>& allowed, const std::string& root);
/// Likewise.
CacheSizes cache_sizes(const std::string& root);

}  // namespace regio
