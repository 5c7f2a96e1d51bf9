#include "geometry/builder/clip.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

/// Cuts boxes along one guard, narrowing the range of the loop `narrowed` and splitting the guard's other loops.
class GuardCutter {
 public:
  GuardCutter(const Loops& loops, const Guard& guard, size_t narrowed) : guard_(guard), narrowed_(narrowed) {
    for (const Loop& loop : loops) factors_.push_back(guard.index.factor_of(loop));
  }

  void cut(Box box, std::vector<Box>& parts) const {
    std::vector<size_t> varying;
    for (size_t loop = 0; loop < factors_.size(); ++loop) {
      if (loop != narrowed_ && factors_[loop] != 0 && length(box, loop) > 1) varying.push_back(loop);
    }
    if (varying.empty()) {
      std::tie(box.begin[narrowed_], box.end[narrowed_]) = passing(box);
      parts.push_back(std::move(box));
      return;
    }
    const size_t loop = *std::ranges::min_element(varying, {}, [&](size_t each) { return length(box, each); });
    for (const int64_t end = box.end[loop]; box.begin[loop] < end; box.begin[loop] = box.end[loop]) {
      box.end[loop] = varying.size() == 1 ? end_of_run(box, loop, end) : box.begin[loop] + 1;
      Box part = box;
      if (varying.size() > 1) {
        cut(std::move(part), parts);
      } else {
        std::tie(part.begin[narrowed_], part.end[narrowed_]) = passing(box);
        parts.push_back(std::move(part));
      }
    }
  }

 private:
  static int64_t length(const Box& box, size_t loop) { return box.end[loop] - box.begin[loop]; }

  /// The range of the narrowed loop that passes at the box's first corner. Both ends are monotonic in other loops.
  std::pair<int64_t, int64_t> passing(const Box& box) const {
    int64_t rest = guard_.index.constant();
    for (size_t loop = 0; loop < factors_.size(); ++loop)
      rest += loop == narrowed_ ? 0 : factors_[loop] * box.begin[loop];
    const int64_t begin = box.begin[narrowed_];
    const int64_t end = box.end[narrowed_];
    const int64_t factor = factors_[narrowed_];
    if (factor == 0) return {rest >= guard_.high ? end : begin, rest < guard_.low ? begin : end};
    const int64_t to_low = checked_add(guard_.low, -rest);
    const int64_t to_high = checked_add(guard_.high - 1, -rest);
    const int64_t first = ceil_div(factor > 0 ? to_low : to_high, factor);
    const int64_t last = floor_div(factor > 0 ? to_high : to_low, factor);
    return {std::clamp(first, begin, end), std::clamp(last + 1, begin, end)};
  }

  /// Where, along `loop`, the passing range first differs from that at the box's corner.
  int64_t end_of_run(Box box, size_t loop, int64_t end) const {
    const auto range = passing(box);
    for (int64_t same = box.begin[loop]; end - same > 1;) {
      box.begin[loop] = same + (end - same) / 2;
      (passing(box) == range ? same : end) = box.begin[loop];
    }
    return end;
  }

  const Guard& guard_;
  size_t narrowed_;
  std::vector<int64_t> factors_;
};

/// Cuts the whole box along every guard. Each narrows its longest loop from `first_narrowed` on, or else the last.
std::vector<Box> cut_along(const Loops& loops, size_t first_narrowed, const Guards& guards) {
  std::vector<Box> boxes{{Shape(loops.size(), 0), extents_of(loops)}};
  for (const Guard& guard : guards) {
    size_t narrowed = loops.size() - 1;
    const auto reach = [&](size_t loop) { return guard.index.factor_of(loops[loop]) != 0 ? loops[loop].extent : 0; };
    for (size_t loop = first_narrowed; loop < loops.size(); ++loop) {
      if (reach(loop) > reach(narrowed)) narrowed = loop;
    }
    const GuardCutter cutter(loops, guard, narrowed);
    std::vector<Box> parts;
    for (Box& box : boxes) {
      const auto [least, most] = range_in(guard.index, loops, box);
      if (!has_points(box) || (least >= guard.low && most < guard.high)) {
        parts.push_back(std::move(box));
      } else {
        cutter.cut(std::move(box), parts);
      }
    }
    boxes = std::move(parts);
  }
  return boxes;
}

}  // namespace

Bounds range_in(const Index& index, const Loops& loops, const Box& box) {
  Bounds bounds{index.constant(), index.constant()};
  for (size_t loop = 0; loop < loops.size(); ++loop)
    bounds.add(index.factor_of(loops[loop]), box.begin[loop], box.end[loop] - 1);
  return bounds;
}

std::vector<Box> clip(const Loops& loops, const Guards& guards) {
  Loops padded = loops;
  padded.push_back(new_loop(1));  // something for a constant guard to empty
  std::vector<Box> boxes = cut_along(padded, 0, guards);
  std::erase_if(boxes, [](const Box& box) { return !has_points(box); });
  for (Box& box : boxes) {
    box.begin.pop_back();
    box.end.pop_back();
  }
  return boxes;
}

std::vector<Box> cells_of(const Loops& loops, size_t target_loops, const Guards& guards) {
  std::vector<Box> cells = cut_along(loops, target_loops, guards);
  for (Box& cell : cells) {
    if (has_points(cell)) continue;
    std::fill(cell.begin.begin() + target_loops, cell.begin.end(), 0);
    std::fill(cell.end.begin() + target_loops, cell.end.end(), 0);
  }
  return cells;
}

}  // namespace regio
