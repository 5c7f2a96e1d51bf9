#include "geometry/builder/value.hpp"

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {

Builder& Value::builder() const {
  if (builder_ == nullptr) fail("a required operand is missing");
  return *builder_;
}

DType Value::dtype() const { return builder().program().values[id_].type; }
Shape Value::shape() const { return builder().program().values[id_].shape; }
int64_t Value::rank() const { return static_cast<int64_t>(builder().program().values[id_].shape.size()); }
int64_t Value::size() const { return element_count(builder().program().values[id_].shape); }
int64_t Value::extent(int64_t axis) const { return shape()[normalized_axis(axis, rank())]; }

Element Value::operator()(Indices at) const {
  if (static_cast<int64_t>(at.size()) != rank()) {
    fail("expected a tensor of {} axes, but got shape {}", at.size(), to_string(shape()));
  }
  return {*this, std::move(at)};
}

Element Value::padded(Indices at) const {
  Element element = (*this)(std::move(at));
  const Shape extents = shape();
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Index& coordinate = element.at[axis];
    if (coordinate.min() < 0 || coordinate.max() >= extents[axis])
      element.guards.push_back({coordinate, 0, extents[axis]});
  }
  return element;
}

Element Element::guard(const Guards& more) const {
  Element result = *this;
  result.guards.insert(result.guards.end(), more.begin(), more.end());
  return result;
}

Element Element::indexed(int64_t axis, const Element& position) const {
  Element result = *this;
  axis = normalized_axis(axis, value.rank());
  result.at[axis] = 0;
  result.lookups.push_back(lookup_of(axis, position));
  return result.guard(position.guards);
}

}  // namespace regio
