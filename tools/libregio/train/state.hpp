// What training changes: exactly what a checkpoint holds.
#pragma once

#include <limits>

#include "core/variable.hpp"
#include "regio/files.hpp"
#include "regio/trainer.hpp"
#include "tools/libregio/edit/head/class_record.hpp"

namespace regio {

/// A weight that trains, and the optimiser's moments for it; or a running statistic, which has none.
struct Parameter {
  std::string name;
  std::shared_ptr<Variable> weight;
  std::vector<std::shared_ptr<Variable>> moments;
};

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
  std::string data;           ///< The fingerprint of the data of a fit that is under way; empty otherwise.
  bool of_fit = false;        ///< The steps were those of a fit, be it over or not.
  bool is_imprinted = false;  ///< A fit that goes on after a cancel must not imprint again.
};

constexpr int64_t kNoArenaTarget = -1;

/// What was chosen to meet a memory budget, or without one. A resumed run keeps it, since another choice rounds
/// differently.
struct MemoryChoice {
  int64_t budget_bytes = 0;
  int64_t micro_batch = 0;                      ///< 0 for whole batches, or before the choice.
  int64_t arena_target_bytes = kNoArenaTarget;  ///< What recomputation aims at.
  bool skips_cache = false;                     ///< The prefix cache did not fit.
};

/// A second set of the trained weights, kept on disk so that it costs no memory.
class BestWeights {
 public:
  explicit BestWeights(std::string scratch_directory) : directory_(std::move(scratch_directory)) {}

  /// Makes the file now, so that a failure comes before training.
  void reserve();
  bool empty() const { return offsets_.empty(); }
  void clear() { offsets_.clear(); }
  /// Keeps what `fetch` gives for each parameter. After a failure, it is empty.
  void keep(const std::vector<Parameter>& parameters, const std::function<Tensor(const Parameter&)>& fetch);
  Tensor read(const Parameter& parameter) const;

 private:
  std::string directory_;
  std::shared_ptr<File> file_;
  std::map<std::string, int64_t> offsets_;
};

struct TrainState {
  std::vector<Parameter> parameters;
  BestWeights best;
  int64_t updates = 0;  ///< Over the trainer's life, as AdamW's bias correction counts them.
  Progress progress;
  std::optional<MemoryChoice> memory;
  /// Set once the caller has written weights, which a fit must then start from. It is added to the seed: for flat
  /// weights it is their checksum, so that each round draws other batches, in a new process as in an old one.
  std::optional<int64_t> given_weights;
  ClassRecord class_record;  ///< Measured as a fit ends, so no checkpoint needs it.

  /// Throws unless a weight of this name trains.
  Variable& weight(const std::string& name) const;
  Variables weights() const;
  /// Forgets the run, but not the weights or the optimiser's state.
  void start_run(Progress start);
};

}  // namespace regio
