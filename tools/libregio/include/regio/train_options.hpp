#pragma once

#include "regio/dataset.hpp"

namespace regio {

/// Each is the mean that PyTorch's loss of that name gives. A final Softmax or Sigmoid is left out of the two
/// cross-entropies, which work on logits.
enum class Loss {
  Auto,  ///< Binary cross-entropy after a Sigmoid; else cross-entropy for classes or after a Softmax; else MSE.
  CrossEntropy,
  MeanSquaredError,
  BinaryCrossEntropy,
  L1,
  Ctc,          ///< Class 0 is the blank, and LossOptions::ignore_index pads the labels.
  Contrastive,  ///< Each anchor's embedding is drawn to its positive's, and away from the batch's other texts.
  Detection,    ///< Of a detector's boxes and scores. Labels are rows of class, left, top, right and bottom.
};

enum class Optimizer { AdamW, Sgd };

enum class Schedule {
  Auto,  ///< Cosine, with a warm-up and clipping. The others add neither unless it is asked for.
  Constant,
  Cosine,  ///< Falls to zero over the run, as does the next.
  Linear,
};

/// What happens to the classifier's last layer when the classes change.
enum class HeadChange {
  Auto,  ///< Grow if a fine-tune named the classes or the data is mostly of them; else replace, or attach if it has no
         ///< head.
  Replace,  ///< New weights, for the new classes only.
  Grow,     ///< The old classes keep their numbers and weights; the new ones follow.
  Attach,   ///< A new layer on the output, which is taken for an embedding.
};

/// Which weights train. With nothing set: every weight that is used as a parameter. Otherwise the union of the
/// choices; a new head always trains.
struct Trainables {
  std::string pattern;  ///< A regular expression that finds a match in the name.
  bool head = false;
  bool biases = false;
  int64_t last_layers = 0;  ///< The last N products or convolutions with weights, and all that follows them.
  std::string freeze;       ///< Weights with a match of this regular expression stay, whatever else chose them.
};

/// Low-rank adapters on MatMul, Gemm and Conv. A new head trains whole beside them, and `Trainables` may add more.
struct Lora {
  int64_t rank = 0;             ///< 0 for none.
  std::optional<double> alpha;  ///< The adapters are scaled by alpha / rank. Twice the rank by default.
  std::string pattern;          ///< Adapts only the weights with a match in their name; all by default.
};

struct LossRule;

struct LossOptions {
  Loss kind = Loss::Auto;
  std::string output;  ///< The output that the labels are for; by default Model::scored_output.
  double label_smoothing = 0;
  int64_t ignore_index = kIgnoredLabel;  ///< Labels of this value do not count.
  std::vector<double> class_weights;     ///< One for each class.
  bool balance_classes = false;          ///< In `fit`: weighs each class by the inverse of its share of the data.

  // Other ways to state the loss, of which one may be set. The arrays that they name go among Batch::inputs; the name
  // "labels" stands for Batch::labels, which may otherwise be left empty. See docs/losses.md.
  /// Each is "output=NAME,labels=ARRAY[,loss=KIND][,weight=X]". They add up.
  std::vector<std::string> terms;
  /// An ONNX graph with one scalar output, whose inputs are named after the model's outputs and inputs and the arrays.
  std::string file;
  std::shared_ptr<const LossRule> rule;  ///< From custom::as_loss.
  std::string minimize;                  ///< An output of the model that is the loss.
};

struct TrainOptions {
  LossOptions loss;

  Optimizer optimizer = Optimizer::AdamW;
  std::optional<double> learning_rate;  ///< By default, trial steps find one that the model bears.
  double momentum = 0;                  ///< For SGD.
  std::optional<double> weight_decay;   ///< PyTorch's defaults: 0.01 for AdamW, 0 for SGD.
  Schedule schedule = Schedule::Auto;
  std::optional<int64_t> warmup_steps;
  std::optional<double> clip_norm;  ///< Bounds the norm of all gradients together; 0 for no bound.

  int64_t batch_size = 16;
  int64_t epochs = 0;  ///< With neither this nor `steps`, the length of `fit` suits the size of the data.
  int64_t steps = 0;   ///< Also the length of the schedule for Trainer::step, whose rate otherwise stays constant.
  bool shuffle = true;
  uint64_t seed = 0;

  Trainables train;
  Lora lora;
  /// Gives the head this many classes. Without it, the head changes only when the data names other classes.
  int64_t head_classes = 0;
  HeadChange head_change = HeadChange::Auto;

  double validation_split = 0;  ///< The share of the examples that `fit` holds out, when it gets no validation data.
  /// Stops after this many validations without a better loss; 0 never does. By default 3, or 0 where the best weights
  /// are known to come late.
  std::optional<int64_t> patience;
  bool keep_best = true;  ///< Ends with the weights that validated best.

  int64_t memory_budget_bytes = 0;  ///< Bounds the peak resident memory of the whole process; 0 for no bound.
  bool cache_frozen_prefix = true;  ///< Computes what comes before the first trained weight once for each example.
  /// Where that cache, the best weights and spilled moments are kept, in files without a name; by default the
  /// system's temporary folder.
  std::string scratch_directory;

  std::string checkpoint_directory;  ///< `fit` saves there, also when cancelled, and resumes from there.
  int64_t checkpoint_every = 0;      ///< In steps; 0 saves after each epoch.

  int threads = 0;  ///< 0 takes one for each processor. Results are the same for every count.

  /// As PyTorch's train(): Dropout is on, and BatchNormalization uses the batch and updates its statistics.
  bool train_mode = false;
  /// Named classes that the data lacks keep their rows of the head, and by default nothing before the head trains.
  bool keep_classes = true;
  /// `fit` records the mean and spread of the named classes' features in the model, so that a later fit can keep them.
  /// No entry describes fewer than ten examples.
  bool record_classes = true;

  std::optional<double> head_learning_rate;  ///< For the last layer, in place of `learning_rate`.

  /// Of the steps, and of the features that they and a solve read. By default it is mixed, or that of the run that is
  /// resumed. Validation, `Trainer::evaluate` and `Trainer::run` are always in float32.
  std::optional<Precision> precision;
};

}  // namespace regio
