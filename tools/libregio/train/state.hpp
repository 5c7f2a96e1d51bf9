// What training changes: exactly what a checkpoint holds.
#pragma once

#include <limits>

#include "core/variable.hpp"
#include "regio/trainer.hpp"
#include "tools/libregio/recipe/tuning.hpp"
#include "tools/libregio/train/shelf.hpp"

namespace regio {

/// A weight that trains, and the optimiser's moments for it; or a running statistic, which has none.
struct Parameter {
  std::string name;
  Tensor stored;  ///< As the model has it.
  std::shared_ptr<Variable> weight;
  std::vector<std::shared_ptr<Variable>> moments;
};

/// Where a run stands. Order and augmentation follow from the seed and the step, so this is all its random state.
struct Progress {
  int64_t step = 0;         ///< Counts through all stages.
  int64_t stage = 0;        ///< Of Recipe::stages.
  int64_t stage_start = 0;  ///< The step at which that began.
  int64_t skipped = 0;
  int64_t skipped_in_a_row = 0;
  int64_t validated_step = -1;
  int64_t best_step = 0;  ///< Where the best weights are from.
  int64_t validations_since_best = 0;
  double best_loss = std::numeric_limits<double>::infinity();
  std::optional<Evaluation> before;
  std::string data;     ///< The fingerprint of the data of a fit that is under way; empty otherwise.
  std::string summary;  ///< What the stages so far have to say at the end.
  bool of_fit = false;  ///< The steps were those of a fit, be it over or not.

  int64_t stage_steps() const { return step - stage_start; }
};

/// A second set of the trained weights. Large ones wait on disk, so that they cost no memory.
class BestWeights {
 public:
  BestWeights(std::string scratch_directory, const SharedNetwork& network)
      : shelf_(std::move(scratch_directory), kSmallShelfBytes), network_(&network) {}

  /// Finds room for all of them now, so that a failure comes before training.
  void reserve(const std::vector<Parameter>& parameters);
  bool empty() const { return !places_; }
  void clear() { places_.reset(); }
  /// Keeps what `fetch` gives for these parameters; any others count as stored. After a failure, it is empty.
  void keep(const std::vector<Parameter>& parameters, const std::function<Tensor(const Parameter&)>& fetch);
  Tensor read(const Parameter& parameter) const;

 private:
  Shelf shelf_;
  const SharedNetwork* network_;
  std::optional<std::map<std::string, Shelf::Place>> places_;
};

struct TrainState {
  /// The weights that the recipe trains, as `tuning` has them, with moments of zero.
  TrainState(Recipe given, const Tuning& tuning, const std::string& scratch_directory);

  Recipe recipe;
  std::vector<Parameter> parameters;
  BestWeights best;
  int64_t updates = 0;       ///< Since the optimiser started, as AdamW's bias correction counts them.
  bool is_trained = false;   ///< A solve or an update has been made, in any run.
  bool has_stepped = false;  ///< An update may have been.
  Progress progress;
  /// Set once the caller has written weights, which a fit must then start from. It is added to the seed: for flat
  /// weights it is their checksum, so that each round draws other batches, in a new process as in an old one.
  std::optional<int64_t> given_weights;
  ClassRecord class_record;  ///< Measured as a fit ends, so no checkpoint needs it.

  const Stage& stage() const { return recipe.stages[progress.stage]; }
  /// Throws unless a weight of this name trains.
  Variable& weight(const std::string& name) const;
  Variables weights() const;

  /// Forgets the run, but not the weights or the optimiser.
  void start_run(std::vector<Stage> stages, Progress start = {});
  void start_next_stage();
  void restart_optimizer();
};

}  // namespace regio
