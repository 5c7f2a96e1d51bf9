// Interval arithmetic over the loops of a command.
#pragma once

#include <map>

#include "core/ir/box.hpp"

namespace regio {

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
  Bounds range_of(const Loop& loop) const;
  Bounds range_of(const Index& index) const;

  std::map<Loop, Bounds> ranges_;
  bool misses_ = false;  ///< A coordinate never lies in its box, even one that names no loop.
};

}  // namespace regio
