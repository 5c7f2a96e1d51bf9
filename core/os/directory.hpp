// Paths and directories. Paths are UTF-8. A refusal throws ErrorKind::Io.
#pragma once

#include <optional>
#include <string>

#include "core/os/file.hpp"

namespace regio {

/// The directory that holds `path`: "." for a bare name.
std::string directory_of(const std::string& path);
std::string file_name_of(const std::string& path);
/// Whether `path` starts at a root or a drive.
bool has_root(const std::string& path);
/// The absolute path without links, with forward slashes. Throws if there is no such file.
std::string resolved_path(const std::string& path);
/// Where a file that is written as `path` ends up: the target of a link, which need not exist, or else `path`.
std::string link_target(std::string path);
/// The system's place for scratch files, which TMPDIR chooses, or TMP on Windows.
std::string temporary_directory();

/// Creates what is missing of it. Messages call it `name`.
void create_directories(const std::string& directory, const std::string& name);
/// A lock that lasts until the result or the process dies. Nothing if another holds it.
std::optional<Descriptor> try_to_lock(const std::string& directory, const std::string& name);
/// Makes the names in a directory survive a power cut.
void sync_directory(const std::string& directory);
/// Removes what `create_beside` made there for processes that were killed.
void remove_partial_files(const std::string& directory);

}  // namespace regio
