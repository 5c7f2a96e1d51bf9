// Interval arithmetic over the loops of a command.
#pragma once

#include <map>

#include "core/plan.hpp"

namespace regio {

Box whole_box(const Shape& sizes);
Shape lengths_of(const Box& box);
/// The smallest box that holds both.
Box hull(Box a, const Box& b);
Box intersection(Box a, const Box& b);

/// The part of each loop that matters. A loop is whole until something confines it.
class LoopRanges {
 public:
  /// Keeps at least the points at which `at` lies in `box`. Coordinates that walked their axes densely still do.
  void confine(const Indices& at, const Box& box);
  /// Takes the ranges that `other` has for `loops`.
  void adopt(const LoopRanges& other, const Loops& loops);

  /// The smallest box that holds `at` at every point.
  Box image(const Indices& at) const;
  /// The fraction of all points that is left.
  double share() const;
  /// `index` over loops that run through the ranges alone.
  Index restricted(const Index& index) const;

 private:
  struct Range {
    int64_t first;
    int64_t last;
  };

  Range range_of(const Loop& loop) const;
  Range range_of(const Index& index) const;

  std::map<Loop, Range> ranges_;
};

}  // namespace regio
