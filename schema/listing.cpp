#include "schema/listing.hpp"

#include "core/os/file.hpp"
#include "core/os/path.hpp"
#include "core/text.hpp"

namespace regio {

bool is_directory(const std::string& path) {
  const std::optional<FileStatus> status = path_status(path);
  return status && status->kind == FileKind::Directory;
}

std::set<std::string> names_in(const std::string& path) {
  std::set<std::string> names;
  if (!is_directory(path)) return names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(to_path(path), error), end; at != end; at.increment(error)) {
    const std::u8string name = at->path().filename().u8string();
    names.emplace(name.begin(), name.end());
  }
  if (error) fail(ErrorKind::Io, "cannot open {}: {}", path, error.message());
  return names;
}

}  // namespace regio
