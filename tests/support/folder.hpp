// A temporary folder for the files of one test.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

namespace regio::test {

inline std::string contents_of(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

/// With REGIO_SEED_DIR set, keeps a small input there for the fuzzers to start from.
inline void keep_as_seed(const std::string& bytes, const std::string& extension) {
  const char* seeds = std::getenv("REGIO_SEED_DIR");
  if (seeds == nullptr || bytes.size() > 16384) return;
  const std::string name = std::to_string(std::hash<std::string>()(bytes)) + extension;
  std::ofstream(std::filesystem::path(seeds) / name, std::ios::binary) << bytes;
}

class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "regio-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Creates the folders on the way, and returns the path.
  std::string write(const std::string& name, const std::string& bytes) const {
    const std::filesystem::path path = *this / name;
    std::filesystem::create_directories(path.parent_path());
    std::filesystem::remove(path);  // a mapping of the earlier file stays valid
    std::ofstream(path, std::ios::binary) << bytes;
    keep_as_seed(bytes, path.extension());
    return path;
  }

  std::set<std::string> names() const {
    std::set<std::string> all;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) all.insert(entry.path().filename());
    return all;
  }

 private:
  std::string path_;
};

/// The process's resident memory.
inline int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace regio::test
