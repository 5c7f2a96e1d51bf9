#include "geometry/passes/loop_ranges.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace regio {

Box whole_box(const Shape& sizes) { return {Shape(sizes.size(), 0), sizes}; }

Shape lengths_of(const Box& box) {
  Shape lengths = box.end;
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    lengths[axis] = std::max<int64_t>(box.end[axis] - box.begin[axis], 0);
  return lengths;
}

Box hull(Box a, const Box& b) {
  for (size_t axis = 0; axis < a.end.size(); ++axis) {
    a.begin[axis] = std::min(a.begin[axis], b.begin[axis]);
    a.end[axis] = std::max(a.end[axis], b.end[axis]);
  }
  return a;
}

Box intersection(Box a, const Box& b) {
  for (size_t axis = 0; axis < a.end.size(); ++axis) {
    a.begin[axis] = std::max(a.begin[axis], b.begin[axis]);
    a.end[axis] = std::min(a.end[axis], b.end[axis]);
  }
  return a;
}

LoopRanges::Range LoopRanges::range_of(const Loop& loop) const {
  const auto found = ranges_.find(loop);
  return found == ranges_.end() ? Range{0, loop.extent - 1} : found->second;
}

LoopRanges::Range LoopRanges::range_of(const Index& index) const {
  Range sum{index.constant(), index.constant()};
  for (const auto& [loop, factor] : index.terms()) {
    const Range range = range_of(loop);
    sum.first += factor * (factor > 0 ? range.first : range.last);
    sum.last += factor * (factor > 0 ? range.last : range.first);
  }
  return sum;
}

void LoopRanges::confine(const Indices& at, const Box& box) {
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const Range reach = range_of(at[axis]);
    if (reach.first >= box.begin[axis] && reach.last < box.end[axis]) continue;
    if (reach.last < box.begin[axis] || reach.first >= box.end[axis]) ranges_[Loop{-1, 1}] = {0, -1};
    for (const Loop& loop : loops_of({at[axis]})) {
      const int64_t factor = at[axis].factor_of(loop);
      const Range rest = range_of(at[axis].substituted(loop, 0));
      const int64_t least = box.begin[axis] - rest.last;
      const int64_t most = box.end[axis] - 1 - rest.first;
      const Range old = range_of(loop);
      ranges_[loop] = {std::max(old.first, ceil_div(factor > 0 ? least : most, factor)),
                       std::min(old.last, floor_div(factor > 0 ? most : least, factor))};
    }
  }
}

void LoopRanges::adopt(const LoopRanges& other, const Loops& loops) {
  for (const Loop& loop : loops) ranges_[loop] = other.range_of(loop);
}

Box LoopRanges::image(const Indices& at) const {
  Box box;
  for (const Index& coordinate : at) {
    const Range range = range_of(coordinate);
    box.begin.push_back(range.first);
    box.end.push_back(range.last + 1);
  }
  return box;
}

double LoopRanges::share() const {
  double share = 1;
  for (const auto& [loop, range] : ranges_)
    share *= static_cast<double>(std::max<int64_t>(range.last - range.first + 1, 0)) / static_cast<double>(loop.extent);
  return share;
}

Index LoopRanges::restricted(const Index& index) const {
  const auto within = [&](const Loop& loop) {
    const Range range = range_of(loop);
    return Index(Loop{loop.id, range.last - range.first + 1}) + range.first;
  };
  return index.mapped(within).simplified();
}

}  // namespace regio
