#include "core/os/residency.hpp"

#include <link.h>
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "core/os/file.hpp"
#include "core/os/linux/linux.hpp"
#include "core/os/memory.hpp"
#include "core/os/posix/posix.hpp"

namespace regio {
namespace {

/// A bound that needs no /proc: the heap, regio's own pages and all loaded code, or the peak so far if that is less.
int64_t counted_resident_bytes() {
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
  const struct mallinfo2 heap = mallinfo2();
  size_t size_bytes = heap.arena + heap.hblkhd + own_pages_bytes();
  const auto add_image = [](dl_phdr_info* image, size_t /*info_size*/, void* total) {
    for (const auto& segment : std::span(image->dlpi_phdr, image->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD) *static_cast<size_t*>(total) += segment.p_memsz;
    }
    return 0;
  };
  dl_iterate_phdr(add_image, &size_bytes);
  return std::min(static_cast<int64_t>(size_bytes), peak_resident_bytes());
#else
  return peak_resident_bytes();
#endif
}

}  // namespace

std::string read_system_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  char contents[4096];
  const ssize_t got = file.number() < 0 ? 0 : read(file.number(), contents, sizeof contents);
  return {contents, static_cast<size_t>(std::max<ssize_t>(got, 0))};
}

Residency process_residency() {
  if (std::string line = read_system_file("/proc/self/statm"); !line.empty()) {
    char* rest = line.data();
    int64_t fields[3];  // mapped, resident, and resident from files
    for (int64_t& field : fields) field = std::strtoll(rest, &rest, 10) * sysconf(_SC_PAGESIZE);
    return {fields[1], fields[2]};
  }
  return {counted_resident_bytes()};
}

int64_t peak_resident_bytes() {
  // Unlike the figure of getrusage, this one does not start from that of the parent process.
  constexpr std::string_view kKey = "VmHWM:";
  const std::string status = read_system_file("/proc/self/status");
  if (const size_t at = status.find(kKey); at != std::string::npos) {
    return std::strtoll(status.c_str() + at + kKey.size(), nullptr, 10) * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

int64_t heap_bytes() {
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
#else
  return 0;
#endif
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace regio
