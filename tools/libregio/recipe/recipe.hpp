// The numbers of a run, with every default filled in.
#pragma once

#include "tools/libregio/recipe/tuning.hpp"

namespace regio {

struct Recipe {
  Recipe(const TrainOptions& options, const Tuning& tuning);

  /// The learning rate of step `done` + 1 of `total`. With a total of 0 it does not fall.
  double rate_at(int64_t done, int64_t total) const;
  /// What multiplies the learning rate for this weight.
  double boost_of(const std::string& weight) const { return new_head.contains(weight) ? new_head_boost : 1; }

  Optimizer optimizer;
  double learning_rate;
  std::set<std::string> new_head;  ///< The weights of a head that starts from nothing.
  double new_head_boost = 1;
  double momentum;
  double weight_decay;
  double clip_norm;
  Schedule schedule;
  std::optional<int64_t> warmup_steps;
};

/// The length of a fit whose epochs have this many steps.
int64_t total_steps(const TrainOptions& options, int64_t steps_per_epoch);

}  // namespace regio
