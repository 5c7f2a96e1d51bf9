#include "tools/libregio/recipe/resolve/detection.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "tools/libregio/edit/head/detector_edit.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/probe/detector_kind.hpp"
#include "tools/libregio/recipe/tuning.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

// An export has its normalisations folded in, so it bears a lower rate than the framework's model does.
constexpr double kRateForNewClasses = 3e-4;
constexpr double kRateForOldClasses = 1e-4;
constexpr double kAdapterRate = 1e-3;
constexpr double kBranchRate = 2e-3;
constexpr double kBlankLayerRate = 1e-2;
constexpr double kSgdRate = 1e-2;
/// The epochs are this over the cube root of the number of photos: 25 for 64 of them.
constexpr double kEpochsForOnePhoto = 100;
constexpr int64_t kFewestEpochs = 10;
constexpr int64_t kFewestBoxSteps = 100;
constexpr int64_t kValidations = 5;

/// The data's classes. Without names, its labels are the model's own numbers.
ClassNames data_names(const Request& request, const ClassNames& known) {
  const int64_t asked = request.options.head_classes;
  const ClassNames& named = request.data_classes;
  if (named.empty()) return asked > 0 ? numbered_classes(asked) : known;
  if (asked > 0 && asked != std::ssize(named))
    fail("a head of {} classes was asked for, but there are {} named classes", asked, named.size());
  return named;
}

/// As for a classifier: the classes of a published model stay if the data is mostly about them, or adds just one.
bool grows(const Request& request, const ClassNames& known, const ClassNames& named) {
  const TrainOptions& options = request.options;
  if (options.head_change == HeadChange::Attach)
    fail("no head can be attached to a detector; set TrainOptions::head_change to grow or replace");
  if (options.head_change != HeadChange::Auto) return options.head_change == HeadChange::Grow;
  if (options.head_classes > 0) return false;
  if (request.model_classes.empty()) return named.size() == known.size();
  return request.are_own_classes || named.size() == 1 || 2 * classes_missing_from(known, named).size() <= named.size();
}

bool has_new_class(const Edits& edits) { return has_class_branch(edits) && std::ranges::min(edits.head->order) == 0; }

/// The loss that the detector was tuned and validated with, unless another is named or its classes have changed since.
std::optional<LossTerm> tuned_term(const Probe& probe, const Edits& edits, const LossOptions& options) {
  const LossRecipe recorded = recorded_loss(probe.network().network().metadata);
  const bool applies = recorded.task == TaskKind::Detection && options.kind == Loss::Auto && !edits.head;
  return applies && !recorded.terms.empty() ? std::optional(recorded.terms[0]) : std::nullopt;
}

}  // namespace

bool is_for_boxes(const Network& network, const LossOptions& options, const Tensor* labels) {
  if (options.kind == Loss::Detection) return true;
  if (options.kind != Loss::Auto || has_own_loss(options) || (labels != nullptr && !are_boxes(*labels))) return false;
  if (labels != nullptr) return finds_boxes(network);
  return find_detector(GraphIndex(network.graph), scored_output(network, options)).has_value();
}

std::vector<int64_t> classes_with_boxes(Dataset& data) {
  std::set<int64_t> numbers;
  for (int64_t row = 0; row < data.size(); ++row) {
    const std::vector<double> labels = data.read_labels({&row, 1}).to_vector<double>();
    for (size_t at = 0; at < labels.size(); at += kBoxColumns) {
      if (labels[at] >= 0 && labels[at] < INT32_MAX) numbers.insert(static_cast<int64_t>(labels[at]));
    }
  }
  if (numbers.empty()) fail("the data has no box to learn from");
  return {numbers.begin(), numbers.end()};
}

void choose_box_classes(Session& session, const Request& request, TunedNetwork& tuned, Resolution& result) {
  const TrainOptions& options = request.options;
  Edits& edits = result.recipe.edits;
  const Detector detector = require_detector(tuned.network, edits.output);
  const int64_t count = detector.classes();
  ClassNames known = request.model_classes;
  if (!known.empty() && std::ssize(known) != count)
    fail("the model's metadata names {} classes, but its output has {}", known.size(), count);
  const bool takes_names = known.empty() && std::ssize(request.data_classes) == count;
  if (known.empty()) known = takes_names ? request.data_classes : numbered_classes(count);
  const ClassNames named = data_names(request, known);
  const ClassNames added = classes_missing_from(known, named);
  edits.head_grows = grows(request, known, named);
  edits.classes = edits.head_grows ? known : named;
  if (edits.head_grows) edits.classes.insert(edits.classes.end(), added.begin(), added.end());

  // Objects of a class without any box may be in the photos all the same, so nothing can be learnt about it.
  if (edits.head_grows && options.keep_classes && !request.boxed_classes.empty()) {
    ClassNames boxed;
    for (const int64_t number : request.boxed_classes) boxed.push_back(class_name(named, number));
    edits.kept.old_count = count;
    for (int64_t number = 0; number < count; ++number) {
      if (std::ranges::count(boxed, known[number]) == 0) edits.kept.absent.push_back(number);
    }
  }
  const bool is_quantised = detector.of_boxes.layers[0].weight.quantised && options.lora.rank == 0;
  const bool body_stays = !edits.kept.absent.empty() || options.train.head || is_quantised;
  if (takes_names) result.notes.push_back(text("The detector's {} unnamed classes take the data's names.", count));
  if (edits.classes == known && !body_stays) return;

  BranchDepth depth = body_stays ? BranchDepth::Copies : BranchDepth::LastLayer;
  if (!edits.kept.absent.empty()) depth = BranchDepth::CopiesBesideOld;
  HeadEdit& edit = edits.head.emplace(
      HeadEdit{HeadEdit::Kind::OnAnchors, std::ssize(edits.classes), static_cast<int64_t>(depth), edits.output});
  for (const std::string& name : edits.classes) {
    const int64_t row = std::ssize(edit.order);  // a model's names may repeat
    const auto old = row < count && known[row] == name ? known.begin() + row : std::ranges::find(known, name);
    edit.order.push_back(old == known.end() ? 0 : old - known.begin() + 1);
  }
  edits.new_head = tune_head(session, result.recipe, tuned).weights;
  if (!edits.head_grows) {
    result.notes.push_back(
        text("Replaced the detector's {} classes with the data's {}. To keep them too, set TrainOptions::head_change "
             "to grow.",
             count, named.size()));
  } else if (!added.empty()) {
    result.notes.push_back(text("Added {} to the detector's {}.", listed_classes(added), count));
  }
}

void note_kept_boxes(Resolution& result) {
  const Edits& edits = result.recipe.edits;
  if (edits.kept.absent.empty()) return;
  result.notes.push_back(
      text("The data has no box of {} of the old classes. {}", edits.kept.absent.size(),
           edits.trained == edits.new_head
               ? "They keep their scores and boxes, since only a new branch trains. If you do not need them, set "
                 "TrainOptions::head_change to replace: the whole detector then trains, and learns more."
               : "They are left out of the loss, but may be forgotten, since layers that they read train too."));
}

LossRecipe detection_loss(Probe& probe, const Edits& edits, const LossOptions& options, const Batch& sample,
                          LossUse use) {
  const Detector detector = require_detector(probe.network().network(), edits.output);
  if (options.label_smoothing > 0 || options.balance_classes)
    fail("LossOptions::label_smoothing and LossOptions::balance_classes do not apply to boxes; leave them out");
  LossTerm term{.kind = Loss::Detection, .output = edits.output, .labels = kLabelsArray};
  ScoreLayout& scores = term.scores;
  scores.value = detector.logits;
  scores.classes = detector.classes();
  // Copies of the last layers learn their boxes at every anchor, and without the distances of the old layers.
  const bool has_copies = has_class_branch(edits) && edits.head->features > 0;
  const std::optional<LossTerm> tuned = use == LossUse::Evaluation ? tuned_term(probe, edits, options) : std::nullopt;
  const bool is_ungated =
      tuned ? tuned->scores.anchors.boxes == detector.ungated_boxes : has_copies && has_new_class(edits);
  const bool takes_distances = tuned ? tuned->scores.anchors.bins > 0 : !has_copies;
  scores.anchors.boxes = is_ungated ? detector.ungated_boxes : detector.boxes;
  if (const int64_t bins = detector.of_boxes.layers[0].outputs / kBoxRows; bins > 1 && takes_distances) {
    scores.anchors.distances = detector.of_boxes.joined;
    scores.anchors.bins = bins;
  }
  for (const Layer& layer : detector.of_classes.layers) scores.anchors.grids.push_back(layer.result);

  if (sample.inputs.size() != 1 || sample.inputs.begin()->second.rank() != 4)
    fail("a detector takes one input, of [batch, channels, height, width]");
  const Shape& photos = sample.inputs.begin()->second.shape();
  probe.forget();  // its shapes may be those of another batch
  const ModelFacts& facts = probe.facts(sample.inputs, scores.anchors.grids);
  for (const std::string& name : scores.anchors.grids) {
    const Shape& grid = facts.values.at(name).shape;
    const int64_t stride = photos[2] / grid[2];
    if (stride * grid[2] != photos[2] || stride * grid[3] != photos[3])
      fail("photos of {} by {} do not divide into the detector's grid of {} by {}", photos[2], photos[3], grid[2],
           grid[3]);
    scores.anchors.strides.push_back(static_cast<double>(stride));
  }

  term.class_weights = tuned && options.class_weights.empty() ? tuned->class_weights : options.class_weights;
  check_class_weights(term, scores.classes);
  if (!edits.kept.absent.empty()) term.class_weights.resize(scores.classes, 1);
  for (const int64_t number : edits.kept.absent) term.class_weights[number] = 0;
  return {TaskKind::Detection, {term}};
}

Stage detection_stage(const Recipe& recipe, const TrainOptions& options, const FitFacts& fit) {
  const int64_t epoch = std::max<int64_t>(ceil_div(fit.examples, recipe.training.batch_size), 1);
  Stage stage{.steps = options.steps};
  if (stage.steps == 0 && fit.examples > 0) {
    const int64_t suited = std::max<int64_t>(
        {std::llround(kEpochsForOnePhoto / std::cbrt(fit.examples)), kFewestEpochs, ceil_div(kFewestBoxSteps, epoch)});
    stage.steps = checked_mul(options.epochs > 0 ? options.epochs : suited, epoch);
  }
  const Edits& edits = recipe.edits;
  double rate = has_new_class(edits) ? kRateForNewClasses : kRateForOldClasses;
  if (!edits.adapters.empty() && !edits.trains_body) rate = kAdapterRate;
  double head_rate = has_new_class(edits) && edits.head->features == 0 ? kBlankLayerRate : kBranchRate;
  if (recipe.training.optimizer == Optimizer::Sgd) rate = head_rate = kSgdRate;
  stage.head_rate = options.head_learning_rate.value_or(options.learning_rate.value_or(head_rate));
  stage.learning_rate = options.learning_rate.value_or(edits.trained == edits.new_head ? stage.head_rate : rate);
  stage.validation_epochs = std::max<int64_t>(stage.steps / epoch / kValidations, 1);
  // Under a falling rate, the best weights come late.
  stage.patience = options.patience.value_or(0);
  return stage;
}

}  // namespace regio
