#include "geometry/builder/element.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/clip.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {

Loops loops_of(const Element& element) {
  Loops loops;
  for (size_t axis = 0; axis < element.at.size(); ++axis) {
    collect_loops(element.at[axis], loops);
    for (const Lookup& lookup : element.lookups) {
      if (lookup.axis != static_cast<int64_t>(axis)) continue;
      for (const Index& coordinate : lookup.at) collect_loops(coordinate, loops);
    }
  }
  for (const Guard& guard : element.guards) collect_loops(guard.index, loops);
  return loops;
}

void require_inside(const Indices& at, const Shape& shape, const Loops& loops, const Guards& guards) {
  if (at.size() != shape.size()) fail("{} coordinates do not fit shape {}", at.size(), to_string(shape));
  if (!without(loops_of(at), loops).empty()) fail("an operand uses a loop that is neither in the result nor reduced");
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (at[axis].min() >= 0 && at[axis].max() < shape[axis]) continue;
    if (std::ranges::find(guards, Guard{at[axis].simplified(), 0, shape[axis]}) != guards.end()) continue;
    for (const Box& box : clip(loops, guards)) {
      const auto [least, most] = range_in(at[axis], loops, box);
      if (least < 0 || most >= shape[axis]) {
        fail("position {} is out of bounds for axis {} of shape {}", least < 0 ? least : most, axis, to_string(shape));
      }
    }
  }
}

void require_dense(const Indices& out) {
  const Shape shape = extents_of(out);
  if (element_count(shape) != 0 && !covers(out, shape)) {
    fail("each coordinate of a result must be a loop of its own, or a merge of such loops");
  }
}

Element materialized(const Element& element, Value outside) {
  if (element.lookups.empty() && effective(element.guards).empty()) return element.value(element.at);
  const Indices box = as_indices(loops_of(element));
  if (!outside) return raster(box, element)(box);
  return assemble(extents_of(box), {{outside({}), box}, {element, box}})(box);
}

Lookup lookup_of(int64_t axis, const Element& position) {
  if (is_float(position.value.dtype()) || position.value.dtype() == DType::Bool) {
    fail("indices must be integers, but are {}", to_string(position.value.dtype()));
  }
  const Element plain = position.lookups.empty() ? position : materialized(position);
  return {axis, cast(plain.value, DType::Int64).id(), plain.at};
}

Guards effective(const Guards& guards) {
  Guards result;
  for (const Guard& guard : guards) {
    const Guard plain{guard.index.simplified(), guard.low, guard.high};
    const bool can_fail = plain.index.min() < plain.low || plain.index.max() >= plain.high;
    if (can_fail && std::ranges::find(result, plain) == result.end()) result.push_back(plain);
  }
  return result;
}

bool same_coordinates(const Indices& a, const Indices& b) {
  return std::ranges::equal(a, b, {}, &Index::simplified, &Index::simplified);
}

Value empty_value(Builder& builder, DType type, const Shape& shape) { return builder.constant(Tensor(type, shape)); }

}  // namespace regio
