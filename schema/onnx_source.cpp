#include "schema/onnx_source.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/text.hpp"
#include "schema/checksum.hpp"
#include "schema/descriptor.hpp"
#include "schema/onnx_reader.hpp"

namespace regio {

std::string resolved_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  if (!resolved) fail_with_errno("open", path);
  return resolved.get();
}

void OnnxSource::open_data_file(const std::string& location) {
  if (data_files_.contains(location)) return;
  if (location.empty() || location.find('\0') != std::string::npos) fail("its external data has no valid location");
  if (location[0] == '/' || ("/" + location + "/").find("/../") != std::string::npos) {
    fail("its external data \"{}\" is outside the model's directory", location);
  }
  if (directories_.empty()) {
    fail("its data is in the external file \"{}\"; load the model from a path, or name its data directory", location);
  }
  const std::string path = resolved_path(directories_[0] + "/" + location);
  const auto holds_it = [&](const std::string& directory) {
    const std::string root = resolved_path(directory);
    return root == "/" || path.starts_with(root + "/");
  };
  if (std::none_of(directories_.begin(), directories_.end(), holds_it)) {
    fail("its external data \"{}\" is a link to {}, outside the model's directory", location, path);
  }
  data_files_.emplace(location, FileBytes::map(path));
}

void OnnxSource::release(std::string_view part) const {
  model_.release(part);
  for (const auto& [location, file] : data_files_) file.release(part);
}

uint64_t fingerprint(const OnnxSource& source) {
  uint64_t sum = 0;
  const auto add = [&](const FileBytes& file) {
    file.stream(file.bytes(), [&](std::string_view piece) { sum = checksum(piece, sum); });
    file.release(file.bytes());
  };
  add(source.model());
  for (const auto& [location, file] : source.data_files()) add(file);
  return sum;
}

}  // namespace regio
