// Boxes of points in a space of loops or coordinates.
#pragma once

#include "core/arithmetic.hpp"
#include "core/ir/index.hpp"

namespace regio {

/// The points begin[k] <= i[k] < end[k].
struct Box {
  Shape begin;
  Shape end;
};

Box whole_box(const Shape& sizes);
Shape lengths_of(const Box& box);
bool has_points(const Box& box);
/// The smallest box that holds both.
Box hull(Box a, const Box& b);
Box intersection(Box a, const Box& b);
/// Of start + sum(factors[k] * i[k]), in a box that has points.
Bounds bounds_in(const Box& box, int64_t start, std::span<const int64_t> factors);

}  // namespace regio
