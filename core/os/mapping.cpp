#include "core/os/mapping.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/os/pages.hpp"

namespace regio {
namespace {

/// Touching one page can map up to this much around it: Linux maps a whole large block of its page cache, even the
/// part that was just released. It is also a multiple of every page size.
constexpr uintptr_t kFaultAroundBytes = 2 << 20;

}  // namespace

FileMapping map_file(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name, bool writable) {
  const int64_t lead = offset_bytes % mapping_alignment_bytes();
  const size_t length = addressable(lead + size_bytes);
  void* pages = map_pages(descriptor, offset_bytes - lead, length, writable, name);
  return {std::shared_ptr<void>(pages, [length](void* start) { unmap_pages(start, length); }),
          {static_cast<const char*>(pages), length}};
}

void release_pages(std::string_view pages, std::string_view part) {
  const auto start = reinterpret_cast<uintptr_t>(pages.data());
  const auto first = reinterpret_cast<uintptr_t>(part.data());
  // Rounding outwards is safe: a neighbour's pages come back from the file when they are read.
  const uintptr_t begin = std::max(start, first & ~(kFaultAroundBytes - 1));
  const uintptr_t end = std::min(start + pages.size(), ((first + part.size() - 1) | (kFaultAroundBytes - 1)) + 1);
  drop_mapped_pages(const_cast<char*>(pages.data()) + (begin - start), end - begin);
}

}  // namespace regio
