#include "schema/file_bytes.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "core/text.hpp"
#include "schema/descriptor.hpp"

namespace regio {
namespace {

static_assert(std::endian::native == std::endian::little, "the file formats are read in place");

/// Touching one page can map up to this much around it: Linux maps a whole large block of its page cache, even the
/// part that was just released. It is also a multiple of every page size.
constexpr uintptr_t kFaultAroundBytes = 2 << 20;
constexpr uintptr_t kReleaseEveryBytes = 64 << 10;
constexpr size_t kPieceBytes = 256 << 10;

uintptr_t address_of(const char* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

FileBytes FileBytes::map(const std::string& path) {
  const Descriptor file(open_to_read(path));
  return map(file.number(), 0, -1, path);
}

FileBytes FileBytes::map(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name) {
  const struct stat status = regular_file_status(descriptor, name);
  if (offset_bytes < 0 || offset_bytes > status.st_size || size_bytes > status.st_size - offset_bytes) {
    fail("{} has {} bytes, so it does not hold {} at offset {}", name, status.st_size, size_bytes, offset_bytes);
  }
  if (size_bytes < 0) size_bytes = status.st_size - offset_bytes;

  FileBytes file({}, nullptr);
  file.device_ = status.st_dev;
  file.inode_ = status.st_ino;
  if (size_bytes == 0) return file;
  const int64_t lead = offset_bytes % sysconf(_SC_PAGESIZE);
  const auto length = static_cast<size_t>(lead + size_bytes);
  void* pages = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, offset_bytes - lead);
  if (pages == MAP_FAILED) fail_with_errno("map", name);  // NOLINT(performance-no-int-to-ptr): the system's macro
  file.owner_ = std::shared_ptr<void>(pages, [length](void* start) { munmap(start, length); });
  file.pages_ = {static_cast<const char*>(pages), length};
  file.bytes_ = file.pages_.substr(lead);
  return file;
}

bool FileBytes::comes_from(const std::string& path) const {
  struct stat status = {};
  return inode_ != 0 && stat(path.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

bool FileBytes::maps(std::string_view part) const {
  const uintptr_t start = address_of(pages_.data());
  const uintptr_t first = address_of(part.data());
  return !part.empty() && first >= start && first + part.size() <= start + pages_.size();
}

void FileBytes::release(std::string_view part) const {
  if (!maps(part)) return;
  const uintptr_t start = address_of(pages_.data());
  const uintptr_t first = address_of(part.data());
  // Rounding outwards is safe: a neighbour's pages come back from the file when they are read.
  const uintptr_t begin = std::max(start, first & ~(kFaultAroundBytes - 1));
  const uintptr_t end = std::min(start + pages_.size(), ((first + part.size() - 1) | (kFaultAroundBytes - 1)) + 1);
  madvise(const_cast<char*>(pages_.data()) + (begin - start), end - begin, MADV_DONTNEED);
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
