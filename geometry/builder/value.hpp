// Handles that rules compute with.
#pragma once

#include <initializer_list>

#include "core/ir/program.hpp"

namespace regio {

class Builder;
struct Element;

/// A tensor of a program under construction. Cheap to copy.
class Value {
 public:
  /// No value: an omitted operand, or a gradient that nothing feeds.
  Value() = default;
  Value(Builder* builder, ValueId id) : builder_(builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const;
  ValueId id() const { return id_; }
  DType dtype() const;
  Shape shape() const;
  int64_t rank() const;
  int64_t size() const;
  /// The extent of an axis, which may count from the end.
  int64_t extent(int64_t axis) const;

  /// The element at one coordinate for each axis.
  Element operator()(Indices at) const;
  /// As above, but points that fall outside the tensor are guarded out.
  Element padded(Indices at) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = kNoValue;
};
using Values = std::vector<Value>;

/// One element of a value for each point of some loops.
struct Element {
  Value value;
  Indices at;
  std::vector<Lookup> lookups;
  Guards guards;

  /// Only at the points that pass `more`.
  Element guard(const Guards& more) const;
  /// With the coordinate of `axis` taken from the integer element `position`, which may count from the end. A run
  /// fails on a position outside the axis.
  Element indexed(int64_t axis, const Element& position) const;
};

/// An operand of an elementwise function: a value, or a number that takes the type of the values beside it.
struct Operand {
  Operand(Value tensor) : value(tensor) {}
  Operand(double scalar) : number(scalar) {}
  Value value;
  double number = 0;
};

}  // namespace regio
