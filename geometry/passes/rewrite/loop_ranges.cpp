#include "geometry/passes/rewrite/loop_ranges.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace regio {

Bounds LoopRanges::range_of(const Loop& loop) const {
  const auto found = ranges_.find(loop);
  return found == ranges_.end() ? Bounds{0, loop.extent - 1} : found->second;
}

Bounds LoopRanges::range_of(const Index& index) const {
  Bounds sum{index.constant(), index.constant()};
  for (const auto& [loop, factor] : index.terms()) {
    const Bounds range = range_of(loop);
    sum.add(factor, range.least, range.most);
  }
  return sum;
}

void LoopRanges::confine(const Indices& at, const Box& box) {
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const Bounds reach = range_of(at[axis]);
    if (reach.lie_in(box.begin[axis], box.end[axis])) continue;
    misses_ |= reach.most < box.begin[axis] || reach.least >= box.end[axis];
    for (const Loop& loop : loops_of({at[axis]})) {
      const int64_t factor = at[axis].factor_of(loop);
      const Bounds rest = range_of(at[axis].substituted(loop, 0));
      const int64_t least = box.begin[axis] - rest.most;
      const int64_t most = box.end[axis] - 1 - rest.least;
      const Bounds old = range_of(loop);
      ranges_[loop] = {std::max(old.least, ceil_div(factor > 0 ? least : most, factor)),
                       std::min(old.most, floor_div(factor > 0 ? most : least, factor))};
    }
  }
}

void LoopRanges::adopt(const LoopRanges& other, const Loops& loops) {
  for (const Loop& loop : loops) ranges_[loop] = other.range_of(loop);
}

Box LoopRanges::image(const Indices& at) const {
  Box box;
  for (const Index& coordinate : at) {
    const Bounds range = range_of(coordinate);
    box.begin.push_back(range.least);
    box.end.push_back(range.most + 1);
  }
  return box;
}

double LoopRanges::share() const {
  double share = misses_ ? 0 : 1;
  for (const auto& [loop, range] : ranges_)
    share *= static_cast<double>(std::max<int64_t>(range.most - range.least + 1, 0)) / static_cast<double>(loop.extent);
  return share;
}

Index LoopRanges::restricted(const Index& index) const {
  const auto within = [&](const Loop& loop) {
    const Bounds range = range_of(loop);
    return Index(Loop{loop.id, range.most - range.least + 1}) + range.least;
  };
  return index.mapped(within).simplified();
}

}  // namespace regio
