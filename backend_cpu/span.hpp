// Boxes of loop points that live on the stack, and their division into blocks.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/ir/plan.hpp"

namespace regio::cpu {

using Point = std::array<int64_t, kMaxLoops>;
/// Bit k stands for loop k.
using LoopSet = uint32_t;

constexpr LoopSet loop_bit(int loop) { return LoopSet{1} << loop; }
constexpr LoopSet loop_range(int begin, int end) { return loop_bit(end) - loop_bit(begin); }
/// The innermost loop of a set, or -1 if it is empty.
constexpr int last_loop_of(LoopSet loops) { return static_cast<int>(std::bit_width(loops)) - 1; }

inline LoopSet loops_moving(const Strided& operand) {
  LoopSet loops = 0;
  for (int loop = 0; loop < std::ssize(operand.strides); ++loop) {
    if (operand.strides[loop] != 0) loops |= loop_bit(loop);
  }
  return loops;
}

inline int64_t offset_of(const Strided& operand, const Point& point) {
  int64_t offset = operand.offset;
  for (size_t loop = 0; loop < operand.strides.size(); ++loop) offset += operand.strides[loop] * point[loop];
  return offset;
}

/// Whether the results lie side by side, in the order of their loops. A band may have dropped one from between them.
inline bool has_dense_target(const ReduceStep& step) {
  int64_t stride = 1;
  for (int loop = step.target_loops; loop-- > 0; stride *= step.sizes[loop]) {
    if (step.sizes[loop] > 1 && step.target.strides[loop] != stride) return false;
  }
  return true;
}

struct Span {
  int loops = 0;
  Point begin{};
  Point end{};

  static Span of(const Shape& sizes) {
    Span span{static_cast<int>(sizes.size())};
    std::ranges::copy(sizes, span.end.begin());
    return span;
  }

  int64_t length(int loop) const { return std::max<int64_t>(end[loop] - begin[loop], 0); }

  int64_t points(LoopSet set) const {
    int64_t count = 1;
    for (int loop = 0; loop < loops; ++loop) count *= (set & loop_bit(loop)) != 0 ? length(loop) : 1;
    return count;
  }

  /// Becomes the part of `whole` inside `cell`. Returns false, and stops, if that is empty in the first `tested` loops.
  bool intersect(const Span& whole, const Box& cell, int tested) {
    loops = whole.loops;
    for (int loop = 0; loop < loops; ++loop) {
      begin[loop] = std::max(whole.begin[loop], cell.begin[loop]);
      end[loop] = std::min(whole.end[loop], cell.end[loop]);
      if (loop < tested && begin[loop] >= end[loop]) return false;
    }
    return true;
  }

  /// Moves to the next point over the loops of `set`, the last fastest. Returns false after the last point.
  bool advance(Point& point, LoopSet set) const {
    for (int loop = loops; loop-- > 0;) {
      if ((set & loop_bit(loop)) == 0) continue;
      if (++point[loop] < end[loop]) return true;
      point[loop] = begin[loop];
    }
    return false;
  }
};

/// A span cut into blocks, which are numbered with the last loop fastest.
class Blocks {
 public:
  explicit Blocks(const Span& whole) : whole_(whole) {
    for (int loop = 0; loop < whole.loops; ++loop) length_[loop] = std::max<int64_t>(whole.length(loop), 1);
  }

  Blocks& cut(int loop, int64_t length) {
    length_[loop] = std::clamp<int64_t>(length, 1, length_[loop]);
    return *this;
  }

  /// Cuts the loops of `set`, outer ones first and evenly, so that a block has about `points` of their points at most.
  /// The loop that is cut part-way gets a multiple of `granule`. Its divisions cost more than a call, and it has many
  /// callers.
  [[gnu::noinline]] Blocks& fit(LoopSet set, int64_t points, int64_t granule = 1) {
    for (int loop = whole_.loops; loop-- > 0;) {
      if ((set & loop_bit(loop)) == 0) continue;
      const int64_t pieces = ceil_div(length_[loop], std::max<int64_t>(points, 1));
      points /= length_[loop];
      cut(loop, round_up(ceil_div(length_[loop], pieces), granule));
      granule = 1;
    }
    return *this;
  }

  int64_t length(int loop) const { return length_[loop]; }

  int64_t count() const {
    int64_t blocks = 1;
    for (int loop = 0; loop < whole_.loops; ++loop) blocks *= along(loop);
    return blocks;
  }

  /// Narrows the loops of `span` that are cut to those of one block.
  void narrow(int64_t number, Span& span) const {
    for (int loop = whole_.loops; loop-- > 0;) {
      if (length_[loop] >= whole_.length(loop)) continue;
      const int64_t blocks = along(loop);
      span.begin[loop] = whole_.begin[loop] + number % blocks * length_[loop];
      span.end[loop] = std::min(span.begin[loop] + length_[loop], whole_.end[loop]);
      number /= blocks;
    }
  }

  /// The block that holds a point.
  int64_t number_at(const Point& point) const {
    int64_t number = 0;
    for (int loop = 0; loop < whole_.loops; ++loop) {
      if (const int64_t blocks = along(loop); blocks > 1)
        number = number * blocks + (point[loop] - whole_.begin[loop]) / length_[loop];
    }
    return number;
  }

  Span operator[](int64_t number) const {
    Span span{whole_.loops, whole_.begin, whole_.end};  // copied whole, it gets a string instruction, slow to start
    narrow(number, span);
    return span;
  }

 private:
  int64_t along(int loop) const {
    return length_[loop] >= whole_.length(loop) ? 1 : ceil_div(whole_.length(loop), length_[loop]);
  }

  Span whole_;
  Point length_{};
};

}  // namespace regio::cpu
