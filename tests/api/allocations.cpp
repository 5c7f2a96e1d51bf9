#include "tests/api/allocations.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <new>

#include "tests/support/system.hpp"

namespace {

std::atomic<int64_t> live_blocks{0};
std::atomic<int64_t> all_blocks{0};
std::atomic<int64_t> allocations_left{-1};

void* try_allocate(size_t size, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) noexcept {
  if (allocations_left >= 0 && allocations_left-- == 0) return nullptr;
  void* block =
      regio::test::allocate_aligned(std::max<size_t>(size, 1), std::max(static_cast<size_t>(alignment), sizeof(void*)));
  if (block == nullptr) return nullptr;
  ++live_blocks;
  ++all_blocks;
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void release_block(void* block) noexcept {
  if (block != nullptr) --live_blocks;
  regio::test::free_aligned(block);
}

}  // namespace

void* operator new(size_t size) { return or_throw(try_allocate(size)); }
void* operator new(size_t size, std::align_val_t alignment) { return or_throw(try_allocate(size, alignment)); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return try_allocate(size); }
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return try_allocate(size, alignment);
}
void operator delete(void* block) noexcept { release_block(block); }
void operator delete(void* block, size_t) noexcept { release_block(block); }
void operator delete(void* block, std::align_val_t) noexcept { release_block(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { release_block(block); }

namespace regio::test {

int64_t live_allocations() { return live_blocks; }

int64_t total_allocations() { return all_blocks; }

void fail_allocation_after(int64_t count) { allocations_left = count; }

bool allocation_failed() { return allocations_left.exchange(-1) < 0; }

}  // namespace regio::test
