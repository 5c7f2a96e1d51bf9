// What the primitives share in turning elements into accesses.
#pragma once

#include "geometry/builder/primitives.hpp"

namespace regio {

/// The loops that an element's coordinates, lookups and guards name.
Loops loops_of(const Element& element);
/// Refuses coordinates that leave `shape` at a point of `loops` that passes the guards.
void require_inside(const Indices& at, const Shape& shape, const Loops& loops, const Guards& guards);
/// Refuses an `out` list that is not made of loops and merges of loops.
void require_dense(const Indices& out);
/// An element without guards or lookups that is `element` where its guards pass, and `outside` (or 0) elsewhere.
Element materialized(const Element& element, Value outside = {});
/// The guards that some point fails, once each.
Guards effective(const Guards& guards);
bool same_coordinates(const Indices& a, const Indices& b);
/// A tensor without elements.
Value empty_value(Builder& builder, DType type, const Shape& shape);

}  // namespace regio
