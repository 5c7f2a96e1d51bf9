#include "schema/checkpoint.hpp"

#include <dirent.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "core/text.hpp"
#include "regio/files.hpp"
#include "schema/checksum.hpp"

namespace regio {
namespace {

constexpr const char* kVersionKey = "regio.checkpoint_version";
constexpr const char* kVersion = "1";
constexpr const char* kChecksumName = "regio.checksum";
constexpr int64_t kChecksumBytes = 8;

/// Opens the directory, after creating what is missing of it.
int open_directory(const std::string& directory) {
  for (size_t end = 0; end != std::string::npos;) {
    end = directory.find('/', end + 1);
    const std::string part = directory.substr(0, end);
    if (mkdir(part.c_str(), 0777) == 0) {
      sync_directory(directory_of(part));
    } else if (errno != EEXIST && end == std::string::npos) {
      fail_with_errno("create the checkpoint directory", directory);
    }
  }
  const int descriptor = open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_with_errno("open the checkpoint directory", directory);
  return descriptor;
}

/// Removes the unfinished checkpoints of runs that were killed.
void remove_partial_files(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (std::string_view(entry->d_name).starts_with(kTemporaryPrefix)) unlinkat(dirfd(listing.get()), entry->d_name, 0);
  }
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
    : path_(directory + "/checkpoint.safetensors"), lock_(open_directory(directory)) {
  if (flock(lock_.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_with_errno("lock the checkpoint directory", directory);
    fail(ErrorKind::Io, "the checkpoint directory {} is locked by another run. Wait for it, or choose another.",
         directory);
  }
  remove_partial_files(directory);
  OutputFile::check_writable(path_);
}

std::optional<TensorFile> CheckpointDirectory::load() const {
  if (access(path_.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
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
