// A temporary folder for the files of one test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <sstream>
#include <string>

#include "core/os/path.hpp"
#include "tests/support/system.hpp"

namespace regio::test {

inline std::string contents_of(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(to_path(path), std::ios::binary).rdbuf();
  return contents.str();
}

/// With REGIO_SEED_DIR set, keeps a small input there for the fuzzers to start from.
inline void keep_as_seed(const std::string& bytes, const std::string& extension) {
  const char* seeds = std::getenv("REGIO_SEED_DIR");
  if (seeds == nullptr || bytes.size() > 16384) return;
  const std::string name = std::to_string(std::hash<std::string>()(bytes)) + extension;
  std::ofstream(std::filesystem::path(seeds) / name, std::ios::binary) << bytes;
}

/// Its path is not ASCII, nor in any one code page of Windows.
class Folder {
 public:
  Folder() {
    do {
      root_ = std::filesystem::temp_directory_path() / ("regio-test-" + std::to_string(std::random_device()()));
    } while (!std::filesystem::create_directory(root_));
    path_ = (root_ / u8"größe-名前").generic_string();
    std::filesystem::create_directory(to_path(path_));
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Creates the folders on the way, and returns the path.
  std::string write(const std::string& name, const std::string& bytes) const {
    const std::filesystem::path path = to_path(*this / name);
    std::filesystem::create_directories(path.parent_path());
    // A mapping of the earlier file stays valid. Windows could not remove it.
    if (std::filesystem::exists(path)) std::filesystem::rename(path, root_ / std::to_string(++replaced_files_));
    std::ofstream(path, std::ios::binary) << bytes;
    keep_as_seed(bytes, path.extension().string());
    return path.string();
  }

  std::set<std::string> names() const {
    std::set<std::string> all;
    for (const auto& entry : std::filesystem::directory_iterator(to_path(path_)))
      all.insert(entry.path().filename().string());
    return all;
  }

 private:
  std::filesystem::path root_;
  std::string path_;
  mutable int replaced_files_ = 0;
};

}  // namespace regio::test
