// Everything that a trainer holds.
#pragma once

#include <limits>

#include "geometry/train/best_weights.hpp"
#include "geometry/train/evaluation.hpp"
#include "geometry/train/memory_plan.hpp"
#include "geometry/train/preparation.hpp"

namespace regio {

/// Where a run stands. Order and augmentation follow from the seed and `step`, so this is all its random state.
struct Progress {
  int64_t step = 0;
  int64_t skipped = 0;
  int64_t skipped_in_a_row = 0;
  int64_t validated_step = -1;
  int64_t best_step = 0;  ///< 0 until tuned weights have been validated.
  int64_t validations_since_best = 0;
  double best_loss = std::numeric_limits<double>::infinity();
  std::optional<Evaluation> before;
  std::string data;     ///< The fingerprint of the data of a fit that is under way; empty otherwise.
  bool of_fit = false;  ///< The steps were those of a fit, be it over or not.
};

class Training {
 public:
  Training(Preparation prepared, TrainOptions options, std::unique_ptr<Backend> backend);
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;
  ~Training() = default;

  const Graph& graph() const { return prepared.network->graph(); }
  /// Chosen from the first batch that it is asked for.
  const Objective& objective_for(const Batch& batch);
  void set_class_weights(std::vector<double> weights);

  /// A forecast, and the split that it is for.
  MemoryPlan forecast(const Lesson& lesson);
  /// Compiles the step, which settles the weights' layouts, and cuts batches of this size to fit the memory budget.
  void get_ready(const Lesson& lesson);
  /// Counts in `progress`, unless it throws.
  StepReport step(const Lesson& lesson, int64_t total_steps, const CancelCheck& cancelled);
  Evaluation evaluate(const Examples& examples, const CancelCheck& cancelled,
                      const std::function<Batch(Positions)>& read = {});
  /// Says that the weights, or with `moments` the optimiser's state too, have been brought into memory.
  void mark_resident(bool moments);

  Preparation prepared;
  const TrainOptions options;
  Session session;
  Learner learner;
  Split split;
  Progress progress;
  int64_t updates = 0;  ///< Over the trainer's life, as AdamW's bias correction counts them.
  BestWeights best;
  /// The split of the run that a checkpoint comes from, under the same budget. Keeping it keeps the rounding.
  std::optional<Split> resumed_split;
  int64_t reading_bytes = 0;  ///< As in MemoryRequest.
  size_t told_notes = 0;      ///< How many of the notes a fit has passed on.

 private:
  std::optional<Objective> objective_;
  int64_t ready_bytes_ = -1;  ///< The size of the largest batch that `split` was chosen for.
  int64_t resident_state_bytes_ = 0;
};

/// The message for a budget that even `least` exceeds.
std::string budget_shortfall(int64_t budget_bytes, const MemoryPlan& least);

}  // namespace regio
