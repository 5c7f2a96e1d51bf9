// Integer arithmetic for sizes and coordinates.
#pragma once

#include <cstdint>

#include "core/text.hpp"

namespace regio {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail(ErrorKind::Limit, "a size is too large: {} + {} overflows", a, b);
  return result;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail(ErrorKind::Limit, "a size is too large: {} * {} overflows", a, b);
  return result;
}

/// Refuses a size that one block of memory cannot have, which on a 32-bit processor would wrap around.
inline size_t addressable(int64_t size_bytes) {
  if (size_bytes > PTRDIFF_MAX)
    fail(ErrorKind::Limit, "{} bytes are more than a 32-bit program can hold in one piece", size_bytes);
  return static_cast<size_t>(size_bytes);
}

/// The least and the greatest value of a sum.
struct Bounds {
  int64_t least = 0;
  int64_t most = 0;

  /// Adds `factor` times a number from `first` to `last`.
  void add(int64_t factor, int64_t first, int64_t last) {
    least = checked_add(least, checked_mul(factor, factor < 0 ? last : first));
    most = checked_add(most, checked_mul(factor, factor < 0 ? first : last));
  }
  bool lie_in(int64_t begin, int64_t end) const { return least >= begin && most < end; }
};

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace regio
