// From the model, the options and the data to a recipe. The folder resolve/ is the only home of defaults.
#pragma once

#include "regio/inspect.hpp"
#include "tools/libregio/edit/ready_network.hpp"
#include "tools/libregio/recipe/probe/probe.hpp"
#include "tools/libregio/recipe/recipe.hpp"

namespace regio {

/// Hears a sentence on something that was decided.
using Note = std::function<void(const std::string&)>;

/// What a trainer is asked for. It does not refer to the data.
struct Request {
  /// Checks the options. `data` may be null.
  Request(std::shared_ptr<const ReadyNetwork> model, TrainOptions given, Dataset* data);

  std::shared_ptr<const ReadyNetwork> base;
  TrainOptions options;
  ClassNames model_classes;
  bool are_own_classes = false;  ///< A fine-tune named them, and not an exporter.
  ClassNames data_classes;
  std::vector<int64_t> boxed_classes;  ///< For a detector: the numbers of those that have a box.
  Metadata data_metadata;
  int64_t data_views = 1;
  std::optional<Batch> example;  ///< The data's first, where a decision may need its shapes.
};

/// A recipe, and the reasons for it.
struct Resolution {
  Recipe recipe;
  std::vector<WeightChoice> weights;  ///< In the order of their names.
  /// Why nothing trains, or why a choice that was asked for is empty.
  std::optional<std::string> problem;
  std::vector<std::string> notes;
};

/// A trainer may get its labels and its data later. So this leaves the loss to `resolve_loss`, and its stages are
/// those of the caller's own loop. `backend` is forked where a shape or a constant has to be computed.
Resolution resolve(const Request& request, const Backend& backend, const CancelCheck& cancelled = {});

/// The default of mixed precision becomes float32 if the first examples would not bear it.
Precision resolve_precision(Precision so_far, const TrainOptions& options, const Tensors& inputs, const Note& note);

/// The output that the options name, or that a fine-tune recorded, or else the first that can hold scores.
std::string scored_output(const Network& network, const LossOptions& options = {});

enum class LossUse : uint8_t { Training, Evaluation };
/// The loss that the options state; else, in an evaluation, the one that the model records; else the one that the
/// labels of `sample` imply.
LossRecipe resolve_loss(Probe& probe, const Edits& edits, const LossOptions& options, const Batch& sample, LossUse use,
                        const Note& note);
/// Whether all that count are 0 or 1. Other whole numbers in the output's shape are targets.
bool are_yes_or_no(const Tensor& labels, int64_t ignore_index);
/// These terms, and the one that keeps the absent classes if there are any.
std::vector<LossTerm> with_replay(std::vector<LossTerm> terms, const Edits& edits);
/// How many labels each class has.
using ClassCounts = std::map<int64_t, int64_t>;
/// Weighs the classes so that each that occurs counts as much in all.
void balance_classes(LossTerm& term, const ClassCounts& counts);
/// The task that the model records for this output, or else the one that the output suits.
TaskKind resolve_task(const Network& network, const std::string& output, const OutputMeaning& meaning);
/// The blank of CTC, which data that spells its labels records.
std::optional<int64_t> recorded_blank(const Metadata& metadata);

/// What the stages of a fit depend on.
struct FitFacts {
  int64_t examples = 0;
  int64_t held_out = 0;            ///< Beside those, for validation.
  bool is_first = true;            ///< No update has been made.
  bool has_given_weights = false;  ///< The caller has written weights, which the fit must start from.
  bool augments = false;
  int64_t labelled = 0;        ///< The examples less those whose label is ignored.
  bool lacks_classes = false;  ///< Some class of the model has no example.
  bool has_lengths = false;    ///< Each of which may need a plan.
  bool takes_tokens = false;   ///< Every input is of whole numbers.
  bool head_is_solvable = false;
  bool changes_features = false;  ///< More than the head trains.
  int64_t example_flops = 0;      ///< Of the forward pass.
  int64_t trained_values = 0;
  std::optional<double> safe_rate;  ///< The highest that leaves the features much as they are, once it was tried.
};
/// Without `fit`: the one stage of the caller's own loop.
std::vector<Stage> resolve_stages(const Recipe& recipe, const TrainOptions& options,
                                  const std::optional<FitFacts>& fit = {});

}  // namespace regio
