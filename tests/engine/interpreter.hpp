// The primitives, point by point and in float64. It shares no code with the passes or the kernels.
#pragma once

#include "core/ir/program.hpp"

namespace regio::test {

using Numbers = std::vector<double>;

struct Interpretation {
  std::vector<Numbers> outputs;  ///< Then the new contents of the variables that are updated.
  /// The smallest non-zero gap that decided a comparison. Rounding may decide a tiny one differently.
  double closest_call = 1;
};

/// With `noise`, each result of arithmetic is off by up to that share of itself, as if it were rounded.
Interpretation interpret(const Program& program, const std::vector<Numbers>& inputs, double noise = 0);

}  // namespace regio::test
