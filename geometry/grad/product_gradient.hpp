#pragma once

#include "geometry/builder/primitives.hpp"

namespace regio {

/// The gradient of one factor of a product. A recurrent weight gets one from every time step, each far larger than its
/// own factors; stacked, those make a single long product instead of many short ones and their sums.
class ProductGradient {
 public:
  /// The arguments are those of `scatter_sum`.
  ProductGradient(Shape shape, Indices at, const std::vector<Element>& factors, Loops repeated);

  bool gains_by_waiting() const;
  /// Takes on the terms of `other`, if they differ from its own only in their values.
  bool absorb(const ProductGradient& other);
  Value sum() const;

 private:
  Shape shape_;
  Indices at_;
  std::vector<Element> factors_;
  Loops repeated_;
  Values terms_[2];  ///< The values of each factor.
};

}  // namespace regio
