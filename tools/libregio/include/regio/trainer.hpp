#pragma once

#include "regio/dataset.hpp"
#include "regio/train_options.hpp"

namespace regio {

struct StepReport {
  int64_t step = 0;         ///< Counts from 1, through all stages of a fit.
  int64_t total_steps = 0;  ///< As far as it is known; 0 if not at all.
  int64_t epoch = 0;        ///< Counts from 1 in each stage of a fit; 0 elsewhere.
  double loss = 0;
  double learning_rate = 0;
  double gradient_norm = 0;  ///< Before clipping.
  double step_ms = 0;        ///< Wall time of forward, backward and update.
  bool skipped = false;      ///< The loss or a gradient was not finite, so nothing was updated.
};

struct ClassResult {
  std::string name;       ///< Its number, where classes have no names.
  int64_t labelled = 0;   ///< Examples of this class.
  int64_t predicted = 0;  ///< Examples that were taken for it.
  int64_t correct = 0;
  /// For boxes, which the counts are then of: the average precision at an IoU of 0.5, if any is labelled.
  std::optional<double> ap50;
};

struct Evaluation {
  int64_t examples = 0;
  double loss = 0;
  std::optional<double> accuracy;    ///< A fraction. Absent where no classes are picked.
  std::vector<ClassResult> classes;  ///< Those that were labelled or predicted.
  /// For masks: the foreground's intersection over union, or the mean of that over several classes.
  std::optional<double> iou;
  /// For a loss on numbers: the root of the mean squared error, and the mean absolute error, in the labels' units.
  std::optional<double> rmse;
  std::optional<double> mae;
  std::optional<double> guess_accuracy;  ///< Of always guessing the commonest class of these examples.
  std::optional<double> guess_rmse;      ///< Of always guessing the mean of each column of their targets.
  /// Where the model scales several targets: the loss if all had one scale, their mean. A fit keeps its best by this.
  std::optional<double> balanced_loss;
  std::optional<double> wer;    ///< For data with a Dataset::writing: the word error rate.
  std::optional<double> map50;  ///< For boxes: the mean average precision at an IoU of 0.5.
  std::optional<double> map;    ///< The mean of that over IoUs from 0.5 to 0.95.
  /// For embeddings: the share of the anchors that lie nearer to their positive than to any other text.
  std::optional<double> recall;
};

/// All are optional, and are called on the thread that called `fit`.
struct FitCallbacks {
  std::function<void(const StepReport&)> on_step;
  /// Before the first step (with step 0) and after each epoch.
  std::function<void(int64_t step, const Evaluation&)> on_validation;
  /// A sentence on something that was decided or that happened: a new head, micro-batches, a resume.
  std::function<void(const std::string&)> on_note;
  std::function<void(const std::string&)> on_warning;
  CancelCheck cancelled;
};

enum class FitEnd { Finished, StoppedEarly, Cancelled };

struct FitResult {
  FitEnd end = FitEnd::Finished;
  int64_t steps = 0;  ///< With those before a resume.
  int64_t skipped_steps = 0;
  std::optional<Evaluation> before;  ///< On the validation data, if there is any.
  std::optional<Evaluation> after;   ///< Of the weights as they will be saved; absent when cancelled.
  int64_t kept_step = 0;             ///< The step that gave those weights; 0 for a solved head alone.
  /// Sentences on what was kept, and how good it is beside guessing. Empty when cancelled.
  std::string summary;
  std::vector<int64_t> validation_rows;  ///< Those of the data that TrainOptions::validation_split held out.
};

/// Fine-tunes a model, which itself never changes. One thread at a time may use a trainer.
/// A step is atomic: after an error or a cancel the trainer is as it was before that step.
class REGIO_API Trainer {
 public:
  /// With `data`, it fits the head to the classes that the data names, and takes over its metadata. It does not keep
  /// `data`. A cancel throws ErrorKind::Cancelled.
  Trainer(const Model& model, const TrainOptions& options, Dataset* data = nullptr, const CancelCheck& cancelled = {});
  Trainer(const Model& model, const TrainOptions& options, Dataset& data) : Trainer(model, options, &data) {}
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// Checks every example, then trains to the end of the run. After a cancel, another call goes on from there.
  /// Validation data that was prepared otherwise than `data` is refused. Where the model writes text, the result gets
  /// its word error rates at the end; if a cancel or the budget prevents that, a warning says so and the fit stands.
  FitResult fit(Dataset& data, Dataset* validation = nullptr, const FitCallbacks& callbacks = {});
  /// One update. A cancel throws ErrorKind::Cancelled.
  StepReport step(const Batch& batch, const CancelCheck& cancelled = {});
  /// One update from the gradient of the caller's own loss at one or more outputs. The report's loss is 0.
  StepReport step(const Tensors& inputs, const Tensors& output_gradients, const CancelCheck& cancelled = {});

  /// As Runner::run, with the current weights.
  Tensors run(const Tensors& inputs, const CancelCheck& cancelled = {});
  Evaluation evaluate(Dataset& data, const CancelCheck& cancelled = {});

  /// The names of the weights that train.
  std::vector<std::string> weight_names() const;
  /// A copy of one of them, in the type that it trains in.
  Tensor weight(const std::string& name) const;
  void set_weight(const std::string& name, const Tensor& value);

  /// All that trains, as one float32 vector: each weight row-major, in the order of `weight_names`, and then train
  /// mode's running statistics. See docs/fleets.md.
  Tensor flat_weights() const;
  int64_t flat_size() const;
  /// Starts a round from these weights, with a new optimiser and schedule. A wrong count or a value that is not finite
  /// is refused, and nothing changes.
  void set_flat_weights(std::span<const float> weights);
  /// The flat weights less `start`, scaled down to an L2 norm of at most `clip_norm` unless that is 0. Then each value
  /// gets normal noise with a deviation of `noise_multiplier * clip_norm`, from the system's entropy and not the seed.
  Tensor flat_delta(std::span<const float> start, double clip_norm = 0, double noise_multiplier = 0) const;

  /// What was decided so far, as sentences. `fit` also passes them to FitCallbacks::on_note.
  const std::vector<std::string>& notes() const;

  /// Writes the user's graph with the current weights, as Model::save does.
  void save_model(const std::string& path) const;
  /// Writes only what trained, as a safetensors file for Model::with_adapter.
  void save_adapter(const std::string& path) const;
  /// Writes LoRA adapters as a folder that PEFT loads onto the original model. Throws if other weights trained.
  void save_peft_adapter(const std::string& folder) const;
  /// Throws what that would. Ask before a long fine-tune.
  void check_peft_adapter() const;
  /// A model with a copy of the current weights.
  Model model() const;

  /// Saves recipe, weights, optimiser and position. A checkpoint of another model or other options is refused, not
  /// overwritten.
  void save_checkpoint(const std::string& directory) const;
  /// Goes on by the stored recipe, even if the defaults have changed. False when the directory holds no checkpoint.
  bool load_checkpoint(const std::string& directory);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct EvaluateOptions {
  LossOptions loss;
  int64_t batch_size = 16;
  int threads = 0;
  int64_t memory_budget_bytes = 0;                  ///< As in TrainOptions.
  std::function<void(const std::string&)> on_note;  ///< As in FitCallbacks.
  Precision precision = Precision::Float32;
};

/// Unless the options state a loss, it is the one that the model was tuned with, or else the one that the labels imply.
/// Where both the model and the data name their classes, they are matched by name. Examples that are too long for the
/// loss count only for the word error rate; if all are, the loss is NaN.
REGIO_API Evaluation evaluate(const Model& model, Dataset& data, const EvaluateOptions& options = {},
                              const CancelCheck& cancelled = {});

}  // namespace regio
