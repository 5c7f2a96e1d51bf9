// Every decision of a run, as plain data. `resolve` makes it, a checkpoint stores it, and nothing after it guesses.
#pragma once

#include <cmath>

#include "regio/train_options.hpp"
#include "tools/libregio/edit/graph/tuned_network.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/recipe/probe/output_meaning.hpp"

namespace regio {

/// The classes that a model has and its new data lacks. Their rows of the head do not change.
struct KeptClasses {
  int64_t old_count = 0;        ///< The first so many classes were the model's before.
  std::vector<int64_t> absent;  ///< Those of them that the data lacks.
  bool are_recorded = false;    ///< The file has a record of most, from which they are replayed.

  bool operator==(const KeptClasses&) const = default;
};

/// How the model is changed, and what trains in it. It holds for a trainer's life.
struct Edits {
  std::string output;  ///< The one that the labels are for.
  ClassNames classes;
  std::optional<HeadEdit> head;
  bool head_grows = false;  ///< It starts from the old classes' weights.
  Names new_head;           ///< The weights that this makes.
  Names adapters;           ///< By LoraSite::name.
  int64_t lora_rank = 0;
  double lora_scale = 0;
  Names trained;
  std::map<std::string, std::string> tied;  ///< For each weight that is a copy of another, that other.
  bool trains_body = false;                 ///< A pretrained layer before the last one changes whole.
  bool train_mode = false;
  KeptClasses kept;
  std::vector<Scaling> scalings;  ///< Of a table. They need the data, so the first fit adds them.
  Metadata metadata;              ///< What the data wants recorded, such as its preprocessing.

  bool operator==(const Edits&) const = default;
};

/// What all stages share. Each field is that of TrainOptions.
struct Hyperparameters {
  Optimizer optimizer = Optimizer::AdamW;
  double momentum = 0;
  double weight_decay = 0;
  double clip_norm = 0;
  int64_t batch_size = 1;
  bool shuffle = false;
  uint64_t seed = 0;
  double validation_split = 0;
  bool splits_by_content = false;  ///< Identical examples stay on one side of that split.
  bool keep_best = false;
  Precision precision = Precision::Float32;  ///< Also that of a stored recipe that names none.

  bool operator==(const Hyperparameters&) const = default;
};

/// Where a loss finds a detector's anchors.
struct AnchorLayout {
  std::vector<std::string> grids;  ///< Values of the graph, each [batch, any, rows, columns] of anchors.
  std::vector<double> strides;     ///< The pixels between two of those.
  std::string boxes;               ///< [batch, 4, anchors], as they learn.
  std::string distances;           ///< As Detector::of_boxes joins them. Empty where they have no loss of their own.
  int64_t bins = 0;
};

/// How a loss reads an output.
struct ScoreLayout {
  OutputMeaning::Kind holds = OutputMeaning::Kind::Scores;
  bool takes_logits = false;  ///< The loss is taken before the softmax or sigmoid.
  std::string value;          ///< The value of the graph that is read.
  Axes order;                 ///< Puts the examples first, and for CTC the classes last. Empty where they are.
  int64_t class_axis = -1;    ///< After that; -1 for the last.
  int64_t classes = 1;
  int64_t frames = 0;  ///< For CTC; 0 where the length is open.
  bool is_image = false;
  bool gives_amounts = false;  ///< A Sigmoid's results stand for numbers in [0, 1], and not for yes or no.
  int64_t blank = 0;           ///< For CTC.
  AnchorLayout anchors;
};

/// What the output is for. Each has a file in tasks/.
enum class TaskKind : uint8_t { Classification, MultiLabel, Regression, Transcription, Detection, Embedding };

struct LossTerm {
  enum class Source : uint8_t {
    Labels,     ///< `kind`, of `output` against `labels`.
    File,       ///< LossOptions::file.
    Rule,       ///< LossOptions::rule.
    Output,     ///< `output` is the loss.
    Gradients,  ///< The caller gives the gradient at `output`.
    Replay,     ///< What the examples of the kept classes would add to the first term.
  };
  Source source = Source::Labels;
  Loss kind = Loss::Auto;
  std::string output;
  std::string labels;  ///< The data's array.
  /// Set where the terms' means over each batch add up. With 0, the term is only measured.
  std::optional<double> weight;
  /// One label for each score; otherwise one class number for each run of scores.
  bool dense = false;
  double label_smoothing = 0;
  std::optional<int64_t> ignore_index;
  bool balances_classes = false;  ///< Each fit sets `class_weights` from its data.
  std::vector<double> class_weights;
  ScoreLayout scores;

  bool is_regression() const { return kind == Loss::MeanSquaredError || kind == Loss::L1; }
  /// Whether the labels name classes, so that there is an accuracy.
  bool classifies() const {
    return kind != Loss::Contrastive && source == Source::Labels && !(dense && is_regression()) &&
           !scores.gives_amounts;
  }
  /// Whether each position is of exactly one of `label_values()` classes.
  bool picks_one_class() const { return !is_regression() && (!dense || scores.classes == 1); }
  /// A lone logit tells two classes apart.
  int64_t label_values() const { return scores.classes == 1 ? 2 : scores.classes; }
  TaskKind task() const {
    if (kind == Loss::Contrastive) return TaskKind::Embedding;
    if (!classifies()) return TaskKind::Regression;
    if (kind == Loss::Detection) return TaskKind::Detection;
    if (kind == Loss::Ctc) return TaskKind::Transcription;
    return kind == Loss::BinaryCrossEntropy ? TaskKind::MultiLabel : TaskKind::Classification;
  }
};

/// The part of a recipe that a tuned file stores too.
struct LossRecipe {
  TaskKind task = TaskKind::Classification;
  std::vector<LossTerm> terms;  ///< Empty until the first labels are seen.
};

constexpr int64_t kNoArenaTarget = -1;

/// What was chosen to meet a memory budget, or without one. A resumed run keeps it, since another choice rounds
/// differently.
struct MemoryChoice {
  int64_t budget_bytes = 0;
  int64_t micro_batch = 0;                      ///< 0 for whole batches.
  int64_t arena_target_bytes = kNoArenaTarget;  ///< What recomputation aims at.
  bool skips_cache = false;                     ///< The prefix cache did not fit.
  bool is_fast = false;                         ///< Under a budget, plans may copy weights, as they do without one.
  bool is_ample = false;                        ///< Under a budget, batches are cut as they are without one.
  int64_t start_bytes = 0;  ///< What the process was counted to hold. Later stages choose by the same figure.

  bool operator==(const MemoryChoice&) const = default;
};

/// A part of a run. It starts from the best weights of the one before, which it then has to beat.
struct Stage {
  enum class Method : uint8_t {
    Steps,
    Solve,  ///< The head is fitted to the features as they are, without steps.
  };
  Method method = Method::Steps;
  double held_out_share = 0;           ///< Of the examples: judges the stage, where there is no validation data.
  std::optional<MemoryChoice> memory;  ///< Chosen when its step is prepared.

  int64_t steps = 0;  ///< At most. In the caller's own loop, 0 leaves the length open.
  double learning_rate = 0;
  double head_rate = 0;
  bool tries_rate = false;  ///< Trial steps have yet to tell what rate the model bears, which may change the stages.
  Schedule schedule = Schedule::Constant;
  int64_t warmup_steps = 0;
  int64_t validation_epochs = 1;  ///< Between validations.
  int64_t patience = 0;           ///< It ends after so many of them without a gain, unless this is 0.
  double least_gain = 0;          ///< A smaller fall of the loss does not count for that.
  bool defers_patience = false;   ///< Patience counts only once it has beaten the stage before.
  /// Steps on a pretrained body make a model too sure of itself, so its loss rises while it gets better. It is then
  /// judged by its errors, where the task counts any.
  bool judges_by_errors = false;
  /// Its rate wipes out the solved head, and what it learns instead may fit a few examples by chance.
  bool must_win_clearly = false;
  bool sorts_finely = false;  ///< Packed texts share a batch with those of their beginning and of nearly their length.

  int64_t views = 1;              ///< Of each example, for a solve: all but the first are augmented.
  std::optional<double> penalty;  ///< On the change of the head. The first solve finds it.
};

struct Recipe {
  Edits edits;
  Hyperparameters training;
  LossRecipe loss;
  std::vector<Stage> stages;  ///< Of the latest run: a fit, or the caller's own loop. Never empty.
};

/// How many of `count` examples a split by this share holds out.
inline int64_t held_out_count(double share, int64_t count) { return std::max<int64_t>(std::llround(share * count), 1); }

std::string to_json(Recipe recipe);
/// Throws on a key or a name that it does not know.
Recipe recipe_from_json(std::string_view json);

/// Stores what `evaluate` and `predict` need in a tuned file's metadata. Without terms, it clears an earlier record.
void record_loss(Metadata& metadata, LossRecipe loss);
/// Without terms where the file records none. No term has its ScoreLayout.
LossRecipe recorded_loss(const Metadata& metadata);

}  // namespace regio
