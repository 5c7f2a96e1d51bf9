// SGD and AdamW as PyTorch defines them, lowered like any operator.
#pragma once

#include "geometry/passes/compile.hpp"
#include "geometry/train/recipe.hpp"

namespace regio {

/// A weight that trains, and the optimiser's state for it.
struct Parameter {
  Parameter(std::string weight_name, std::shared_ptr<Variable> variable, const Recipe& recipe, double boost);

  int64_t size_bytes() const;

  std::string name;
  std::shared_ptr<Variable> weight;
  std::vector<std::shared_ptr<Variable>> moments;
  std::shared_ptr<Variable> gradient_sum;  ///< Takes memory only with micro-batches.
  double rate_boost = 1;
};

/// What differs from one update to the next, as an input of the plan. `number` counts updates from 1.
Tensor update_scalars(double learning_rate, int64_t number);

struct ParameterGradient {
  const Parameter* parameter;
  Value weight;
  Value gradient;
  Value squared_norm;
};
/// The sum of the squares, as a float32 scalar.
Value squared_norm(Value gradient);

struct LoweredUpdate {
  Value squared_norm;  ///< Of all gradients together.
  std::vector<Assignment> assignments;
};
/// Leaves every variable as it is unless `loss` and all gradients are finite.
LoweredUpdate lower_update(const Recipe& recipe, const std::vector<ParameterGradient>& gradients, Value loss,
                           Value scalars);

}  // namespace regio
