#include "core/memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "core/text.hpp"

namespace regio {
namespace {

constexpr std::align_val_t kCacheLine{64};
constexpr int64_t kOwnPagesBytes = 128 << 10;

[[noreturn]] void out_of_memory(int64_t size_bytes) {
  fail(ErrorKind::Limit, "out of memory: cannot allocate {} bytes", size_bytes);
}

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(int64_t size_bytes) {
  const auto size = static_cast<size_t>(size_bytes);
  if (size_bytes < kOwnPagesBytes) {
    void* block = ::operator new(size, kCacheLine, std::nothrow);
    if (block == nullptr) out_of_memory(size_bytes);
    std::memset(block, 0, size);
    return {static_cast<std::byte*>(block), [](std::byte* start) { ::operator delete(start, kCacheLine); }};
  }
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) out_of_memory(size_bytes);  // NOLINT(performance-no-int-to-ptr): the system's macro
#ifdef MADV_HUGEPAGE
  madvise(pages, size, MADV_HUGEPAGE);  // only a hint: strided kernels miss the TLB less
#endif
  return {static_cast<std::byte*>(pages), [size](std::byte* start) { munmap(start, size); }};
}

}  // namespace regio
