#pragma once

#include <utility>

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// A block of taps has at most this many points. It fixes the order of additions, so it depends on no machine.
constexpr int64_t kMostTaps = 640;

/// The reduced points of a span as segments along its last loop.
class TapList {
 public:
  /// Offsets count from the point where the loops from `first_loop` on are 0. A last loop below `shortest_run` gives
  /// a segment for each tap.
  Taps list(const Span& span, int first_loop, const int64_t* a_strides, const int64_t* b_strides,
            int64_t shortest_run = 1) {
    return list_from({0, 0}, span, first_loop, a_strides, b_strides, shortest_run);
  }

  /// The same, where that point has the offsets `origin`.
  Taps list_from(Segment origin, const Span& span, int first_loop, const int64_t* a_strides, const int64_t* b_strides,
                 int64_t shortest_run = 1) {
    const int last = span.loops - 1;
    Taps taps{segments_, 0, span.length(last), a_strides[last], b_strides[last]};
    if (span.points(loop_range(first_loop, span.loops)) == 0) return taps;
    segments_[0] = origin;
    for (int loop = first_loop; loop <= last; ++loop) {
      segments_[0].a += span.begin[loop] * a_strides[loop];
      segments_[0].b += span.begin[loop] * b_strides[loop];
    }
    taps.count = 1;
    const bool lists_each_tap = taps.run < shortest_run;
    if (lists_each_tap) taps.run = 1;
    for (int loop = lists_each_tap ? last + 1 : last; loop-- > first_loop;) {
      const int64_t inner = std::exchange(taps.count, taps.count * span.length(loop));
      for (int64_t i = inner; i < taps.count; ++i) {
        segments_[i] = {segments_[i - inner].a + a_strides[loop], segments_[i - inner].b + b_strides[loop]};
      }
    }
    return taps;
  }

 private:
  Segment segments_[kMostTaps];
};

/// The offset of an operand at a point, leaving out the reduced loops.
inline int64_t offset_before_taps(const Strided& operand, const Point& point, int target_loops) {
  int64_t offset = operand.offset;
  for (int loop = 0; loop < target_loops; ++loop) offset += operand.strides[loop] * point[loop];
  return offset;
}

inline bool is_float32(const ReduceStep& step, const Setting& setting) {
  return setting.plan.buffers[step.factors.front().buffer].type == DType::Float32;
}

}  // namespace regio::cpu
