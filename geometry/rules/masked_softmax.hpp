// Finds a softmax of masked scores among the commands that a file has spelt out, and states boxes of it again.
//
//   softmax(q * k + m)[queries, keys]      ->      softmax(q[queries] * k[keys] + m[queries, keys])
#pragma once

#include <map>

#include "core/ir/box.hpp"
#include "geometry/builder/builder.hpp"

namespace regio::rules {

/// The last two axes count queries and keys.
class MaskedSoftmax {
 public:
  /// `weights` may come from the softmax through functions that keep its zeros, such as dropout.
  explicit MaskedSoftmax(Value weights);

  /// Bools that broadcast to the weights, and that the builder can evaluate cheaply. No value if there is no such mask.
  Value visible() const { return visible_; }
  /// The weights in a box of queries and keys, outside which these queries see none. Nor do they outside `live`.
  Value part(const Box& box, const LiveRange& live);

 private:
  Value part_of(Value x);
  Value restated(Value x);

  Value weights_;
  Value softmax_;
  Value visible_;
  Box box_;
  LiveRange live_;
  std::map<ValueId, Value> parts_;
};

}  // namespace regio::rules
