#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace regio {

/// Zeroed memory, aligned to a cache line. Large blocks are pages of their own, so they become resident as they are
/// touched and go back to the system when freed. Throws ErrorKind::Limit, with the size, when there is none.
std::shared_ptr<std::byte> allocate_zeroed(int64_t size_bytes);
/// Whether a block of this size is large.
bool has_own_pages(int64_t size_bytes);
/// Of the large blocks that live, in the whole process.
int64_t own_pages_bytes();
/// Asks the C library to give its heap's free pages back to the system.
void trim_heap();
/// Of the blocks of that heap that are in use, or 0 where the library does not tell. Unlike resident memory, it is the
/// same in each run of a program.
int64_t heap_bytes();

/// While it lives, it counts the blocks that this thread takes from `allocate_zeroed`, less those that it frees.
class AllocationMeter {
 public:
  /// Thrown in place of an allocation. It is no Error, so no rule takes it for a fault of the model.
  struct OutOfRoom : std::bad_alloc {
    int64_t missing_bytes = 0;
  };

  /// The count may not pass `room_bytes`.
  explicit AllocationMeter(int64_t room_bytes = INT64_MAX);
  AllocationMeter(const AllocationMeter&) = delete;
  AllocationMeter& operator=(const AllocationMeter&) = delete;
  ~AllocationMeter();

  int64_t taken_bytes() const { return taken_bytes_; }
  int64_t peak_bytes() const { return peak_bytes_; }
  /// Tells this thread's meters of a block: negative for one that is freed.
  static void count(int64_t size_bytes);

 private:
  AllocationMeter* outer_;
  int64_t room_bytes_;
  int64_t taken_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace regio
