#include "core/os/memory.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/os/pages.hpp"
#include "core/parts.hpp"

namespace regio {
namespace {

constexpr std::align_val_t kCacheLine{64};
constexpr int64_t kOwnPagesBytes = 128 << 10;

std::atomic<int64_t>& own_pages_count() {
  static std::atomic<int64_t> size_bytes = 0;
  return size_bytes;
}

thread_local AllocationMeter* innermost_meter = nullptr;

[[noreturn]] void out_of_memory(int64_t size_bytes) {
  fail(ErrorKind::Limit, "out of memory: cannot allocate {} bytes", size_bytes);
}

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(int64_t size_bytes) {
  const size_t size = addressable(size_bytes);
  AllocationMeter::count(size_bytes);
  if (!has_own_pages(size_bytes)) {
    void* block = ::operator new(size, kCacheLine, std::nothrow);
    if (block == nullptr) out_of_memory(size_bytes);
    std::memset(block, 0, size);
    return {static_cast<std::byte*>(block), [size_bytes](std::byte* start) {
              ::operator delete(start, kCacheLine);
              AllocationMeter::count(-size_bytes);
            }};
  }
  void* pages = allocate_pages(size);
  if (pages == nullptr) out_of_memory(size_bytes);
  own_pages_count() += size_bytes;
  return {static_cast<std::byte*>(pages), [size_bytes](std::byte* start) {
            free_pages(start, size_bytes);
            own_pages_count() -= size_bytes;
            AllocationMeter::count(-size_bytes);
          }};
}

AllocationMeter::AllocationMeter(int64_t room_bytes)
    : outer_(std::exchange(innermost_meter, this)), room_bytes_(room_bytes) {}

AllocationMeter::~AllocationMeter() { innermost_meter = outer_; }

void AllocationMeter::count(int64_t size_bytes) {
  for (const AllocationMeter* meter = innermost_meter; meter != nullptr; meter = meter->outer_) {
    if (!kCountsPart.is_built || size_bytes <= 0 || meter->taken_bytes_ + size_bytes <= meter->room_bytes_) continue;
    OutOfRoom refusal;
    refusal.missing_bytes = meter->taken_bytes_ + size_bytes - meter->room_bytes_;
    throw OutOfRoom(refusal);
  }
  for (AllocationMeter* meter = innermost_meter; meter != nullptr; meter = meter->outer_) {
    meter->taken_bytes_ += size_bytes;
    meter->peak_bytes_ = std::max(meter->peak_bytes_, meter->taken_bytes_);
  }
}

bool has_own_pages(int64_t size_bytes) { return size_bytes >= kOwnPagesBytes; }

int64_t own_pages_bytes() { return own_pages_count(); }

}  // namespace regio
