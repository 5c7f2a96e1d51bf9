// The last commands before a value, where they treat each of its rows alone and start with a matrix product.
//
//   y = tanh(h * W + b), of which rows p are wanted      ->      tanh(h[p] * W + b)
#pragma once

#include <set>

#include "geometry/builder/value.hpp"

namespace regio {

/// A row is a run along the last axis. A language model's head is such a tail, and its rows are far wider than those
/// that it reads.
class RowTail {
 public:
  explicit RowTail(Value y);

  /// Whether every wide row is made inside the tail. Otherwise it is empty, and reads `y` itself.
  bool found() const { return !computed_.empty(); }

  using Substitute = std::function<Value(Value)>;
  /// Some rows of `y`, as a matrix. `rows_of` is given each matrix that the tail reads row by row, and returns those
  /// rows of it. `shared` may replace each operand that all rows share, such as a weight.
  Value rebuild(const Substitute& rows_of, const Substitute& shared = {}) const;

 private:
  bool extend(Value wide, int depth);
  Value rebuild(Value value, const Substitute& rows_of, const Substitute& shared) const;

  Value y_;
  std::set<ValueId> computed_;
};

}  // namespace regio
