// The numbers of a run, with every default filled in.
#pragma once

#include "regio/train_options.hpp"

namespace regio {

/// Throws on a value that is out of its range, and on options that contradict each other.
void check_options(const TrainOptions& options);
void check_options(const LossOptions& options);

struct Recipe {
  Recipe(const TrainOptions& options, bool changes_backbone);

  /// The learning rate of step `done` + 1 of `total`. With a total of 0 it does not fall.
  double rate_at(int64_t done, int64_t total) const;

  Optimizer optimizer;
  double learning_rate;
  double new_head_boost = 1;  ///< Multiplies the learning rate of a head that starts from nothing.
  double momentum;
  double weight_decay;
  double clip_norm;
  Schedule schedule;
  std::optional<int64_t> warmup_steps;
};

/// The length of a fit whose epochs have this many steps.
int64_t total_steps(const TrainOptions& options, int64_t steps_per_epoch);

}  // namespace regio
