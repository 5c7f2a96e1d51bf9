#include "schema/onnx/onnx_source.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/os/directory.hpp"
#include "schema/checksum.hpp"
#include "schema/onnx/onnx_reader.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

constexpr int64_t kCopyAlignment = 64;
constexpr int64_t kLeastScratchBytes = 64 << 10;
/// Linux caches a write as one block, and maps all of it at the first touch. A lookup in a table should bring in
/// little.
constexpr int64_t kWriteBytes = 64 << 10;

}  // namespace

void OnnxSource::open_data_file(const std::string& location) {
  if (data_files_.contains(location)) return;
  if (location.empty() || location.find('\0') != std::string::npos) fail("its external data has no valid location");
  if (has_root(location) || ("/" + location + "/").find("/../") != std::string::npos) {
    fail("its external data \"{}\" is outside the model's directory", location);
  }
  if (directories_.empty()) {
    fail("its data is in the external file \"{}\"; load the model from a path, or name its data directory", location);
  }
  const std::string path = resolved_path(directories_[0] + "/" + location);
  const auto holds_it = [&](const std::string& directory) {
    const std::string root = resolved_path(directory);
    return path.starts_with(root.ends_with('/') ? root : root + "/");
  };
  if (std::none_of(directories_.begin(), directories_.end(), holds_it)) {
    fail("its external data \"{}\" is a link to {}, outside the model's directory", location, path);
  }
  data_files_.emplace(location, FileBytes::map(path));
}

const FileBytes* OnnxSource::aligned_copy(const FileBytes& file, std::string_view part) {
  if (!scratch_directory_ || std::ssize(part) < kLeastScratchBytes) return nullptr;
  try {
    if (!scratch_) scratch_ = File::scratch(*scratch_directory_);
    const int64_t start = round_up(scratch_->size_bytes(), kCopyAlignment);
    file.stream(part, [&](std::string_view piece) {
      for (int64_t done = 0; done < std::ssize(piece); done += kWriteBytes) {
        const std::string_view block = piece.substr(done, kWriteBytes);
        scratch_->write(start + (block.data() - part.data()), block.data(), std::ssize(block));
      }
    });
    return &aligned_copies_.emplace_back(
        FileBytes::map_unwatched(scratch_->descriptor(), start, std::ssize(part), scratch_->name()));
  } catch (const Error&) {
    scratch_directory_.reset();  // without room on disk, memory serves as well
    return nullptr;
  }
}

Tensor OnnxSource::tensor(const FileBytes& file, DType type, const Shape& shape, std::string_view part) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(part.data()) % element_bytes(type) == 0;
  const FileBytes* copy = is_aligned ? nullptr : aligned_copy(file, part);
  return copy != nullptr ? copy->tensor(type, shape, copy->bytes()) : file.tensor(type, shape, part);
}

Tensor OnnxSource::on_disk(const Tensor& tensor) {
  const FileBytes* copy = aligned_copy({bytes_of(tensor), nullptr}, bytes_of(tensor));
  if (copy == nullptr) return tensor;
  return Tensor::borrow(tensor.dtype(), tensor.shape(), const_cast<char*>(copy->bytes().data()),
                        std::make_shared<FileBytes>(*copy));
}

void OnnxSource::release(std::string_view part) const {
  for (const FileBytes& copy : aligned_copies_) copy.release(part);
  model_.release(part);
  for (const auto& [location, file] : data_files_) file.release(part);
  for (const auto& other : companions_) other->release(part);
}

void OnnxSource::release_all() const {
  for (const FileBytes& copy : aligned_copies_) copy.release(copy.bytes());
  model_.release(model_.bytes());
  for (const auto& [location, file] : data_files_) file.release(file.bytes());
  for (const auto& other : companions_) other->release_all();
}

void OnnxSource::require_unchanged() const {
  model_.require_unchanged();
  for (const auto& [location, file] : data_files_) file.require_unchanged();
  for (const auto& other : companions_) other->require_unchanged();
}

std::string_view OnnxSource::mapping_of(std::string_view part) const {
  if (model_.maps(part)) return model_.bytes();
  for (const auto& [location, file] : data_files_) {
    if (file.maps(part)) return file.bytes();
  }
  for (const auto& other : companions_) {
    if (const std::string_view mapping = other->mapping_of(part); !mapping.empty()) return mapping;
  }
  const auto copy = std::ranges::find_if(aligned_copies_, [&](const FileBytes& each) { return each.maps(part); });
  return copy != aligned_copies_.end() ? copy->bytes() : std::string_view();
}

uint64_t fingerprint(const OnnxSource& source) {
  uint64_t sum = 0;
  const auto add = [&](const FileBytes& file) {
    file.stream(file.bytes(), [&](std::string_view piece) { sum = checksum(piece, sum); });
    file.release(file.bytes());
  };
  add(source.model());
  for (const auto& [location, file] : source.data_files()) add(file);
  for (const auto& other : source.companions()) sum = 31 * sum + fingerprint(*other);
  source.require_unchanged();
  return sum;
}

}  // namespace regio
