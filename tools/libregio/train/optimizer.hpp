// SGD and AdamW as PyTorch defines them, lowered like any operator.
#pragma once

#include "geometry/passes/compile.hpp"
#include "tools/libregio/recipe/recipe.hpp"
#include "tools/libregio/train/state.hpp"

namespace regio {

struct Rates {
  double body = 0;
  double head = 0;
};
/// Those of the stage's step `done` + 1.
Rates rates_at(const Stage& stage, int64_t done);

/// What differs from one update to the next, as an input of the plan. `number` counts updates from 1.
Tensor update_scalars(const Rates& rates, int64_t number);
/// With these, the plan leaves every variable as it is.
Tensor scalars_of_no_update();

struct ParameterGradient {
  const Parameter* parameter;
  Value weight;
  Value gradient;
  Value squared_norm;
};
/// The sum of the squares, as a float32 scalar.
Value squared_norm(Value gradient);

/// Adds to `assignments`, which leave every variable as it is unless `loss` and all gradients are finite. So do the
/// updates of `statistics`. Gives the squared norm of all gradients together.
Value lower_update(const Hyperparameters& training, const Names& head, const std::vector<ParameterGradient>& gradients,
                   Value loss, Value scalars, const std::vector<Assignment>& statistics,
                   std::vector<Assignment>& assignments);

}  // namespace regio
