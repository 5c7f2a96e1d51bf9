#include "core/ir/box.hpp"

#include <algorithm>

namespace regio {

Box whole_box(const Shape& sizes) { return {Shape(sizes.size(), 0), sizes}; }

Shape lengths_of(const Box& box) {
  Shape lengths = box.end;
  for (size_t axis = 0; axis < lengths.size(); ++axis)
    lengths[axis] = std::max<int64_t>(box.end[axis] - box.begin[axis], 0);
  return lengths;
}

bool has_points(const Box& box) { return std::ranges::equal(box.begin, box.end, std::less()); }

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

Bounds bounds_in(const Box& box, int64_t start, std::span<const int64_t> factors) {
  Bounds bounds{start, start};
  for (size_t axis = 0; axis < box.end.size(); ++axis) bounds.add(factors[axis], box.begin[axis], box.end[axis] - 1);
  return bounds;
}

}  // namespace regio
