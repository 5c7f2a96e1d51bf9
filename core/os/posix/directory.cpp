#include "core/os/directory.hpp"

#include <dirent.h>
#include <sys/file.h>

#include <climits>
#include <cstdlib>
#include <memory>

#include "core/os/posix/posix.hpp"

namespace regio {
namespace {

constexpr int kMostLinksInARow = 40;

int open_directory(const std::string& directory) { return open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); }

}  // namespace

std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return slash == 0 ? "/" : path.substr(0, slash);
}

std::string file_name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool has_root(const std::string& path) { return path.starts_with('/'); }

std::string resolved_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  if (!resolved) fail_with_errno("open", path);
  return resolved.get();
}

std::string link_target(std::string path) {
  for (int link = 0; link < kMostLinksInARow; ++link) {
    char target[PATH_MAX];
    const ssize_t length = readlink(path.c_str(), target, sizeof target);
    if (length <= 0) return path;
    path = target[0] == '/' ? "" : directory_of(path) + "/";
    path.append(target, length);
  }
  errno = ELOOP;
  fail_with_errno("write", path);
}

std::string temporary_directory() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

void create_directories(const std::string& directory, const std::string& name) {
  for (size_t end = 0; end != std::string::npos;) {
    end = directory.find('/', end + 1);
    const std::string part = directory.substr(0, end);
    if (mkdir(part.c_str(), 0777) == 0) {
      sync_directory(directory_of(part));
    } else if (errno != EEXIST && end == std::string::npos) {
      fail_with_errno("create", name);
    }
  }
}

std::optional<Descriptor> try_to_lock(const std::string& directory, const std::string& name) {
  Descriptor lock(open_directory(directory));
  if (lock.number() < 0) fail_with_errno("open", name);
  if (flock(lock.number(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) fail_with_errno("lock", name);
  return std::nullopt;
}

void sync_directory(const std::string& directory) {
  // Some sandboxes let a directory be written but not opened, and some file systems cannot sync one.
  const Descriptor handle(open_directory(directory));
  if (handle.number() >= 0 && sync_to_disk(handle.number()) != 0 && errno != EINVAL && errno != ENOTSUP) {
    fail_with_errno("sync the directory", directory);
  }
}

void remove_partial_files(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (std::string_view(entry->d_name).starts_with(kPartialPrefix)) unlinkat(dirfd(listing.get()), entry->d_name, 0);
  }
}

}  // namespace regio
