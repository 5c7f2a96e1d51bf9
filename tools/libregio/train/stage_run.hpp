// One stage of a fit: the order of its examples, its steps and its validations.
#pragma once

#include "tools/libregio/train/prefix_cache.hpp"

namespace regio {

class Packing;

/// What a fit on these examples takes beside its steps.
Workload workload_of_fit(const Examples& examples, int64_t batch_size);

class StageRun {
 public:
  /// Enters the stage and prepares its step on the largest batch, so that a budget which is too small is refused now.
  /// All must outlive it.
  StageRun(TrainStep& step, int64_t stage, const Objective& objective, const StageData& data,
           const FitCallbacks& callbacks);

  /// Chooses the shapes in which texts are computed, once it is known that they may be padded.
  void start_packing();
  /// Caches what the frozen layers make of the examples, where that pays. It takes over what is cached by `earlier`, a
  /// run on the same data, which may be null.
  void start_caching(StageRun* earlier);

  /// Whether it has taken its steps, or run out of patience.
  bool is_over() const;
  /// Whether as many epochs have passed as lie between validations.
  bool is_at_pause() const { return progress_.stage_steps() % (epoch_steps_ * step_.stage().validation_epochs) == 0; }
  /// `later_steps` are those of the stages to come. Throws if training has diverged.
  void take_step(int64_t later_steps);
  /// Throws if no step of the stage has changed the weights, or if the last has ruined them.
  /// Each other update is checked by the step that follows it, and the best weights by their validation.
  void check_last_update();

  /// Validates before a run changes anything, after a solve and at each pause, unless that is done. Returns the
  /// evaluation if it is of the weights that the run would now end with.
  std::optional<Evaluation> validate_if_due();
  /// On the held-out examples, or else on a sample of those that train.
  Evaluation evaluate(const CancelCheck& cancelled);

  const StageData& data() const { return data_; }
  /// From the cache, if there is one.
  std::vector<Batch> read(Positions positions, const CancelCheck& cancelled, std::optional<uint64_t> augmentation);

 private:
  /// Counts the present weights against the best. Returns whether they are better.
  bool compete(const Evaluation& evaluation);
  Minibatch largest_batch() const;
  /// Where sequences differ in length: the shortest and the longest, unpadded.
  std::vector<Batch> other_lengths() const;
  void require_room_for(const FrozenPrefix& prefix, int64_t rows);
  std::vector<int64_t> order_of(int64_t epoch) const;
  /// Of the stage's step after `done` others. They live until the next call.
  Positions positions_after(int64_t done);
  std::vector<Minibatch> batch_after(int64_t done, const CancelCheck& cancelled);
  [[noreturn]] void fail_diverged(const std::string& sign, Groups batch);
  void warn(const std::string& sentence) const;

  TrainStep& step_;
  const Hyperparameters& training_;
  Progress& progress_;
  const Objective& objective_;
  const StageData& data_;
  const FitCallbacks& callbacks_;
  int64_t epoch_steps_;
  Minibatch largest_;  ///< Until the cache is settled.
  std::unique_ptr<PrefixCache> cache_;
  std::unique_ptr<PrefixCache> held_out_cache_;
  std::shared_ptr<Packing> packing_;
  std::vector<int64_t> order_;
  int64_t ordered_epoch_ = -1;
};

}  // namespace regio
