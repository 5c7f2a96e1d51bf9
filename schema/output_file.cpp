#include <utility>

#include "core/os/directory.hpp"
#include "core/os/file.hpp"
#include "core/text.hpp"
#include "regio/files.hpp"

namespace regio {
namespace {

constexpr size_t kGatherBytes = 32 << 10;

/// Throws if `path` cannot be replaced.
bool is_writable_stream(const std::string& path) {
  if (path.empty()) fail(ErrorKind::Io, "cannot write a file with an empty name");
  const FileKind kind = path_status(path).value_or(FileStatus()).kind;
  if (kind == FileKind::Directory) fail(ErrorKind::Io, "cannot write {}: it is a directory", path);
  require_write_access(path);
  return kind == FileKind::Stream;
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (is_writable_stream(path_)) {
    descriptor_ = open_stream_to_write(path_).release();
    return;
  }
  path_ = link_target(path_);
  descriptor_ = create_beside(path_, temporary_).release();
}

OutputFile::~OutputFile() {
  close_file(descriptor_);
  if (!temporary_.empty()) remove_file(temporary_);
}

void OutputFile::check_writable(const std::string& path) {
  if (is_writable_stream(path)) return;  // opening and closing a pipe would end its reader
  const OutputFile trial(path);
}

void OutputFile::write(std::string_view bytes) {
  if (pending_.size() + bytes.size() > kGatherBytes) flush();
  if (bytes.size() > kGatherBytes) {
    write_all(descriptor_, bytes, path_);
  } else {
    pending_ += bytes;
  }
}

void OutputFile::flush() {
  write_all(descriptor_, pending_, path_);
  pending_.clear();
}

void OutputFile::commit() {
  const std::string directory = directory_of(path_);
  flush();
  if (!temporary_.empty()) sync_file(descriptor_, path_);
  close_written(Descriptor(std::exchange(descriptor_, -1)), path_);
  if (temporary_.empty()) return;
  replace_file(temporary_, path_);
  temporary_.clear();
  sync_directory(directory);
}

}  // namespace regio
