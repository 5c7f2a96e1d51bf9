// One update: forward, loss, gradients and optimiser, within the memory budget.
#pragma once

#include "tools/libregio/loss/objective.hpp"
#include "tools/libregio/train/optimizer.hpp"

namespace regio {

/// What comes with a run's steps, and so must fit the memory budget too.
struct Workload {
  int64_t reading_bytes = 0;  ///< What reading a batch takes, beside the batch.
  bool evaluates = false;
  bool pads = false;       ///< Short batches are rare, so they are padded and need no plans of their own.
  bool in_groups = false;  ///< Batches come as several Groups.
};

/// The cost of a step, from a dry run.
struct StepCost {
  int64_t peak_bytes = 0;
  int64_t flops = 0;
  int64_t micro_batch = 0;
  std::vector<std::string> blockers;  ///< A budget that is too small.
};

class TrainStep {
 public:
  /// `tuning`, `options` and `state` must outlive it.
  TrainStep(const Tuning& tuning, const TrainOptions& options, TrainState& state, std::unique_ptr<Backend> backend,
            Note note);

  const Tuning& tuning() const { return tuning_; }
  /// Only what concerns the device is read from them, and what is still to be resolved.
  const TrainOptions& options() const { return options_; }
  const Recipe& recipe() const { return state_.recipe; }
  TrainState& state() const { return state_; }
  Session& session() { return session_; }
  Probe& probe() { return probe_; }
  const MicroBatching& micro_batching() const { return micro_batching_; }
  /// Whether the model's result for one example depends on the others. Known once a step is prepared.
  bool model_mixes_examples() const { return mixing_.kind == Mixing::Certain; }
  /// Whether an example's gradient depends on its batch, which is then computed whole if it can be.
  bool mixes_examples(const Objective& objective) const;
  void note(const std::string& sentence) const { note_(sentence); }

  /// Later steps are those of this stage of the recipe. Call it whenever the state gets other stages.
  void enter_stage(int64_t number);
  Stage& stage() const { return state_.recipe.stages[stage_]; }
  const std::vector<Parameter>& parameters() const { return state_.parameters; }
  Mode mode() const { return recipe().edits.train_mode ? Mode::Train : Mode::Eval; }
  /// Of steps and of the features that they and a solve read. The session's other plans, which judge, are in float32.
  Precision precision() const { return recipe().training.precision; }
  /// Until the weights have trained, inputs may still turn the default to float32. `objective` does so for its sample.
  void settle_precision(const Tensors& inputs);
  /// Keeps the present weights as the best. Those that are still as stored take no room.
  void keep_as_best();
  void restore_best();
  /// Ends any fit that is under way, and starts the caller's own loop.
  void start_own_loop();
  /// Gives back what only steps need, until the next is prepared.
  void stand_aside();

  /// The recipe's loss, which is resolved from the first labels that are seen.
  const Objective& objective(const std::function<Batch()>& sample);
  /// Gives the recipe this loss instead. Earlier objectives die.
  void restate_loss(LossRecipe loss);

  /// That of the order of the examples, of their augmentation and of dropout.
  uint64_t run_seed() const { return recipe().training.seed + static_cast<uint64_t>(state_.given_weights.value_or(0)); }
  /// Chooses the random numbers that the next step draws for the examples of its batch from this one on.
  void set_random_key(int64_t first_example);

  /// Compiles the step, which settles the weights' layouts, and cuts batches so that those up to this size meet any
  /// memory budget. Throws ErrorKind::Limit, with the least budget that would do, if one example is too much.
  void prepare(const Objective& objective, const Minibatch& batch, const Workload& workload = {});
  /// Counts in the state's progress, unless it throws.
  StepReport run(const Objective& objective, Groups batch, const CancelCheck& cancelled);
  /// A first update of a new optimiser, however small the gradient is. It counts nowhere, so the caller must undo it.
  void try_update(const Objective& objective, std::vector<Minibatch> batch, const Rates& rates,
                  const CancelCheck& cancelled);
  /// The loss that a step would report. It changes nothing.
  double loss_of(const Objective& objective, Groups batch);
  /// Where the loss or a gradient of the batch is first not finite, as " (first at ...)"; empty if that is unknown.
  std::string place_of_divergence(const Objective& objective, Groups batch);
  StepCost dry_run(const Objective& objective, const Minibatch& batch, const Workload& workload);

  /// The plan for the batch's first micro-batch. Compiling it takes none of its memory.
  Executable& gradient_plan(const Objective& objective, const Minibatch& batch);
  /// Each place on the way from the weights to these values that has no gradient.
  std::vector<std::string> blockers(const std::vector<std::string>& values, const Tensors& inputs) const;

 private:
  struct Outcome {
    double loss;
    double gradient_norm;
  };

  /// Whether the gradients go through their sums, and a second plan updates the weights.
  bool accumulates(const Minibatch& batch) const { return in_groups_ || is_cut(batch); }
  bool is_cut(const Minibatch& batch) const;
  bool can_cut(const Objective& objective) const { return !mixes_examples(objective) || loss_can_wait_; }
  /// As two_passes.hpp says.
  bool takes_two_passes(const Objective& objective, const Minibatch& batch) const;
  /// The first of those, and the loss: adds it to `loss`, and gives the Groups of the second. Without `cancelled`, it
  /// only compiles.
  std::vector<Minibatch> first_pass(const Objective& objective, Groups batch, const CancelCheck* cancelled,
                                    double& loss);
  RandomKey random_key(int64_t first_example) const;
  /// Puts a trace for `rows` examples into the run's mode.
  void enter_mode(Trace& trace, int64_t rows) const;
  /// The parameters that the values depend on. As in PyTorch, the others do not even decay.
  std::vector<const Parameter*> reached_by(const std::vector<std::string>& values) const;
  Tensors feeds_of(const Minibatch& batch, const MicroBatch& part, const Tensor& scalars) const;
  Value gradient_sum(const Trace& trace, const Parameter& parameter) const;
  void note_learners(const Trace& trace, const LoweredLoss& loss, const std::vector<const Parameter*>& reached) const;
  Values define_step(Trace& trace, const Objective& objective) const;
  Values define_accumulation(Trace& trace, const Objective& objective) const;
  Executable& plan_for(const Objective& objective, const Tensors& feeds, int64_t rows, bool accumulating);
  Executable& update_plan(const Objective& objective);
  /// Without `scalars` for the optimiser, the weights stay.
  Outcome compute(const Objective& objective, Groups batch, const std::optional<Tensor>& scalars,
                  const CancelCheck& cancelled);

  // In step_memory.cpp.
  /// Finds how the model treats a batch. Returns whether that has changed.
  bool update_facts(const Objective& objective, const Minibatch& batch);
  /// Cuts batches into micro-batches of `size`, 0 standing for whole ones, unless the file fixes that.
  void set_micro_batch(int64_t size, const Objective& objective);
  /// Without a budget: the micro-batch that saves memory at next to no cost in speed, or 0.
  int64_t free_micro_batch(const Objective& objective, const Minibatch& batch) const;
  /// Compiles every plan of the workload for this choice.
  void compile_for(const MemoryChoice& choice, const Objective& objective, const Minibatch& batch,
                   const Workload& workload);
  /// Compiles the fastest choice that fits, or else the leanest.
  MemoryChoice fit_budget(const Objective& objective, const Minibatch& batch, const Workload& workload);
  int64_t saving_bytes() const;
  std::string shortfall(const MemoryForecast& least, const Objective& objective) const;

  const Tuning& tuning_;
  const TrainOptions& options_;
  TrainState& state_;
  Note note_;
  Session session_;
  Probe probe_{session_};
  std::optional<Objective> objective_;
  int64_t stage_ = 0;
  Variables gradient_sums_;  ///< They take memory only with micro-batches.
  /// All weights but those that have only chosen so far, as through an ArgMax. As in PyTorch, those do not even decay.
  mutable Names learners_;
  Mixing mixing_;
  int64_t efficient_rows_ = 0;  ///< As in ModelFacts.
  bool loss_can_wait_ = false;  ///< Only the loss mixes the examples, and two passes would serve it.
  int64_t views_ = 1;
  int64_t result_bytes_ = 0;  ///< What the first of two passes gives.
  MicroBatching micro_batching_;
  bool always_accumulates_ = false;  ///< Also for a batch that one micro-batch holds, whose own plan might not fit.
  bool in_groups_ = false;           ///< As in Workload.
  bool checked_mode_ = false;
  int64_t noted_size_ = -1;      ///< The micro-batch that the caller was last told of.
  int64_t prepared_bytes_ = -1;  ///< The size of the largest batch that was prepared for.
};

}  // namespace regio
