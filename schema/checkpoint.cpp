#include "schema/checkpoint.hpp"

#include <cstring>

#include "core/os/directory.hpp"
#include "core/text.hpp"
#include "regio/files.hpp"
#include "schema/checksum.hpp"

namespace regio {
namespace {

constexpr const char* kVersionKey = "regio.checkpoint_version";
constexpr const char* kVersion = "1";
constexpr const char* kChecksumName = "regio.checksum";
constexpr int64_t kChecksumBytes = 8;

Descriptor create_and_lock(const std::string& directory) {
  const std::string name = "the checkpoint directory " + directory;
  create_directories(directory, name);
  std::optional<Descriptor> lock = try_to_lock(directory, name);
  if (!lock) fail(ErrorKind::Io, "{} is locked by another run. Wait for it, or choose another.", name);
  return *std::move(lock);
}

bool ends_in_its_checksum(const FileBytes& file) {
  if (file.bytes().size() < kChecksumBytes) return false;
  const std::string_view body = file.bytes().substr(0, file.bytes().size() - kChecksumBytes);
  uint64_t sum = 0;
  file.stream(body, [&](std::string_view piece) { sum = checksum(piece, sum); });
  return std::memcmp(&sum, body.data() + body.size(), kChecksumBytes) == 0;
}

}  // namespace

CheckpointDirectory::CheckpointDirectory(const std::string& directory)
    : path_(directory + "/checkpoint.safetensors"), lock_(create_and_lock(directory)) {
  remove_partial_files(directory);
  OutputFile::check_writable(path_);
}

std::optional<TensorFile> CheckpointDirectory::load() const {
  if (!path_status(path_)) return std::nullopt;
  const FileBytes file = FileBytes::map(path_);
  if (!ends_in_its_checksum(file)) {
    fail("{} is damaged: its checksum does not match. Remove it to start again, or choose another directory.", path_);
  }
  TensorFile contents = read_safetensors(file, path_);
  if (contents.metadata[kVersionKey] != kVersion) {
    fail(ErrorKind::Unsupported, "{} is a checkpoint of version \"{}\", but this regio reads version {}", path_,
         contents.metadata[kVersionKey], kVersion);
  }
  contents.metadata.erase(kVersionKey);
  contents.tensors.erase(kChecksumName);
  return contents;
}

void CheckpointDirectory::save(const PendingTensors& tensors, const Metadata& metadata) const {
  uint64_t sum = 0;
  PendingTensors all = tensors;
  // As the last of the narrowest type, it is written and fetched last.
  all.push_back({kChecksumName, DType::UInt8, {kChecksumBytes}, [&] {
                   return Tensor::borrow(DType::UInt8, {kChecksumBytes}, &sum).clone();
                 }});
  Metadata versioned = metadata;
  versioned[kVersionKey] = kVersion;

  OutputFile file(path_);
  encode_safetensors(all, versioned, [&](std::string_view bytes) {
    sum = checksum(bytes, sum);
    file.write(bytes);
  });
  file.commit();
}

}  // namespace regio
