#include "schema/file_bytes.hpp"

#include <algorithm>
#include <bit>

#include "core/os/directory.hpp"
#include "core/os/mapping.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

static_assert(std::endian::native == std::endian::little, "the file formats are read in place");

constexpr uintptr_t kReleaseEveryBytes = 64 << 10;
constexpr size_t kPieceBytes = 256 << 10;

uintptr_t address_of(const char* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

/// A file is found again by its path where it has one: a model may have more data files than a process may hold open.
struct FileBytes::Origin {
  std::string name;
  FileStatus status;
  std::string absolute_path;
  Descriptor file{-1};
};

FileBytes FileBytes::map(const std::string& path) {
  const Descriptor file = open_to_read(path);
  const FileStatus status = regular_file_status(file.number(), path);
  FileBytes mapped = map_unwatched(file.number(), 0, -1, path);
  mapped.origin_ = std::make_shared<const Origin>(Origin{path, status, resolved_path(path)});
  return mapped;
}

FileBytes FileBytes::map(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name) {
  const FileStatus status = regular_file_status(descriptor, name);
  FileBytes mapped = map_unwatched(descriptor, offset_bytes, size_bytes, name);
  mapped.origin_ = std::make_shared<const Origin>(Origin{name, status, "", duplicate(descriptor, name)});
  return mapped;
}

FileBytes FileBytes::map_unwatched(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name) {
  const int64_t file_bytes = regular_file_status(descriptor, name).size_bytes;
  if (offset_bytes < 0 || offset_bytes > file_bytes || size_bytes > file_bytes - offset_bytes) {
    fail("{} has {} bytes, so it does not hold {} at offset {}", name, file_bytes, size_bytes, offset_bytes);
  }
  if (size_bytes < 0) size_bytes = file_bytes - offset_bytes;
  if (size_bytes == 0) return {{}, nullptr};
  const FileMapping mapping = map_file(descriptor, offset_bytes, size_bytes, name);
  FileBytes mapped(mapping.pages.substr(mapping.pages.size() - size_bytes), mapping.owner);
  mapped.pages_ = mapping.pages;
  return mapped;
}

bool FileBytes::comes_from(const std::string& path) const {
  const std::optional<FileStatus> status = path_status(path);
  return origin_ && status && status->identity == origin_->status.identity;
}

void FileBytes::require_unchanged() const {
  if (!origin_) return;
  const FileStatus& then = origin_->status;
  const std::optional<FileStatus> now = origin_->absolute_path.empty()
                                            ? regular_file_status(origin_->file.number(), origin_->name)
                                            : path_status(origin_->absolute_path);
  if (!now || now->identity != then.identity) return;
  if (now->size_bytes == then.size_bytes && now->modified_nanoseconds == then.modified_nanoseconds) return;
  fail(ErrorKind::Io,
       "{} has changed on disk since it was loaded, so the result could mix two models. Load it and start again. To "
       "replace a model that is in use, write the new one under another name and rename it",
       origin_->name);
}

bool FileBytes::maps(std::string_view part) const {
  const uintptr_t start = address_of(pages_.data());
  const uintptr_t first = address_of(part.data());
  return !part.empty() && first >= start && first + part.size() <= start + pages_.size();
}

void FileBytes::release(std::string_view part) const {
  if (maps(part)) release_pages(pages_, part);
}

void FileBytes::stream(std::string_view part, const ByteSink& sink) const {
  for (size_t done = 0; done < part.size(); done += kPieceBytes) {
    const std::string_view piece = part.substr(done, kPieceBytes);
    sink(piece);
    // A system call for each of many tiny parts would cost more than their pages do.
    const bool crosses = (address_of(piece.data()) & (kReleaseEveryBytes - 1)) + piece.size() >= kReleaseEveryBytes;
    if (crosses) release(piece);
  }
}

Tensor FileBytes::tensor(DType type, Shape shape, std::string_view part) const {
  // A bool that is neither 0 nor 1 is undefined in C++, so those are always copied.
  if (!part.empty() && type != DType::Bool && address_of(part.data()) % element_bytes(type) == 0) {
    return Tensor::borrow(type, std::move(shape), const_cast<char*>(part.data()), owner_);
  }
  Tensor copy(type, std::move(shape));
  char* out = reinterpret_cast<char*>(copy.data());
  stream(part, [&](std::string_view piece) {
    out = type == DType::Bool ? std::transform(piece.begin(), piece.end(), out, [](char byte) { return byte != 0; })
                              : std::copy(piece.begin(), piece.end(), out);
  });
  return copy;
}

}  // namespace regio
