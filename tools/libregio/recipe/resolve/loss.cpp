// The terms of the loss: what is stated, what the file remembers, and what the labels imply.
#include <algorithm>

#include "core/decimal.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/probe/detector_kind.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/recipe/resolve/detection.hpp"
#include "tools/libregio/recipe/resolve/head.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

using Holds = OutputMeaning::Kind;
using Source = LossTerm::Source;

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// The axes of the scores that may hold the classes, the likeliest first.
Axes class_axes(const OutputMeaning& meaning, int64_t rank) {
  Axes axes;
  if (meaning.class_axis && meaning.class_axis != meaning.batch_axis) {
    axes.push_back(*meaning.class_axis + (*meaning.class_axis < meaning.batch_axis ? 1 : 0));
    if (meaning.kind == Holds::Distribution) return axes;
  }
  const int64_t second = std::min<int64_t>(1, rank - 1);
  const bool is_image = rank >= 4;  // which mostly has its classes first
  axes.insert(axes.end(), {is_image ? second : rank - 1, is_image ? rank - 1 : second});
  return axes;
}

enum class Match : uint8_t { None, Sure, Guessed };

/// Finds the class axis, and whether the labels are dense.
Match match_labels(const ModelFacts& facts, const Tensor& labels, LossTerm& term) {
  const OutputMeaning& meaning = facts.outputs.at(term.output);
  Shape scores = permuted(meaning.shape, meaning.batch_first());
  if (scores.empty()) scores = {1};
  if (scores[0] % facts.rows != 0 || element_count(scores) == 0) return Match::None;
  scores[0] /= facts.rows;
  const Shape of_example = squeezed(with_extent(labels.shape(), 0, 1));
  term.dense = squeezed(scores) == of_example;
  const auto fits = [&](int64_t axis) { return term.dense || squeezed(with_extent(scores, axis, 1)) == of_example; };
  const Axes axes = class_axes(meaning, std::ssize(scores));
  const auto axis = std::ranges::find_if(axes, fits);
  if (axis == axes.end()) return Match::None;
  term.scores.class_axis = *axis == std::ssize(scores) - 1 ? -1 : *axis;
  term.scores.classes = scores[*axis];
  const bool is_ambiguous = axes.size() == 2 && squeezed(scores).size() > 1 && std::ranges::all_of(axes, fits);
  return is_ambiguous ? Match::Guessed : Match::Sure;
}

/// Whether config.json gives the published head this `problem_type`.
bool has_problem_type(const Metadata& metadata, std::string_view type) {
  return kFoldersPart.is_built && metadata.contains(kProblemTypeKey) && metadata.at(kProblemTypeKey) == type;
}
constexpr std::string_view kMultiLabelProblem = "multi_label_classification";

Loss implied_loss(Holds holds, const LossTerm& term, DType labels) {
  if (holds == Holds::Probabilities) return Loss::BinaryCrossEntropy;
  if (holds == Holds::Distribution || !term.dense) return Loss::CrossEntropy;
  if (is_float(labels)) return Loss::MeanSquaredError;
  return term.scores.classes == 1 ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
}

/// Fills in the rest of the layout, once the kind of loss is known.
void aim_at_scores(const OutputMeaning& meaning, LossTerm& term) {
  ScoreLayout& scores = term.scores;
  scores.holds = meaning.kind;
  scores.takes_logits = term.kind == Loss::Ctc ? meaning.kind == Holds::Distribution
                                               : meaning.kind != Holds::Scores && !term.is_regression();
  scores.value = scores.takes_logits ? meaning.value : term.output;
  scores.order = term.kind == Loss::Ctc ? meaning.sequence_order() : meaning.batch_first();
  if (std::ranges::is_sorted(scores.order)) scores.order.clear();
  scores.is_image = meaning.shape.size() >= 4;
}

void check_term(const LossTerm& term) {
  if (term.kind == Loss::CrossEntropy && term.scores.classes < 2) {
    fail(
        "cross-entropy needs two or more classes, but the output has one value; choose binary cross-entropy or MSE "
        "with LossOptions::kind");
  }
  if (term.kind == Loss::BinaryCrossEntropy && term.scores.holds == Holds::Distribution) {
    fail(
        "binary cross-entropy does not suit an output that ends in Softmax; choose cross-entropy with "
        "LossOptions::kind");
  }
  const bool shapes_classes = term.label_smoothing > 0 || !term.class_weights.empty();
  if (shapes_classes && (term.is_regression() || term.kind == Loss::Ctc)) {
    fail("LossOptions::label_smoothing and LossOptions::class_weights do not apply to MSE and L1, or to CTC");
  }
  if (term.balances_classes && (!term.picks_one_class() || term.kind == Loss::Ctc || term.weight)) {
    fail("LossOptions::balance_classes needs one loss, with class numbers as labels");
  }
  check_class_weights(term, term.label_values());
  if (term.scores.classes > 1 << 24) fail(ErrorKind::Limit, "{} classes are too many", term.scores.classes);
}

class LossChoice {
 public:
  LossChoice(Probe& probe, const Edits& edits, const LossOptions& options, const Batch& sample, const Note& note)
      : probe_(probe), edits_(edits), options_(options), sample_(sample), note_(note) {}

  LossRecipe make(LossUse use) {
    if (view_count(sample_.inputs) > 1 || options_.kind == Loss::Contrastive) return for_views();
    const std::vector<LossTerm> recorded = recorded_terms();
    if (recorded.size() == 1 && !recorded[0].weight) recorded_term_ = recorded[0];
    follows_record_ = use == LossUse::Evaluation && !recorded.empty();
    std::vector<LossTerm> terms = follows_record_ ? recorded : stated_terms();
    std::vector<std::string> outputs;
    for (LossTerm& term : terms) {
      const std::string& asked = term.output.empty() ? edits_.output : term.output;
      outputs.push_back(term.output = port_named(probe_.network().graph().outputs, asked, "output").name);
      if (term.weight || term.source != Source::Labels || term.kind == Loss::Ctc) require_built<kLossesPart>();
    }
    const bool lacks_plain_labels = terms[0].source == Source::Labels && !terms[0].weight && sample_.labels.size() == 0;
    if (lacks_plain_labels) fail("the batch has no labels");
    probe_.forget();  // its shapes may be those of another batch
    const ModelFacts& facts = probe_.facts(sample_.inputs, outputs);
    for (LossTerm& term : terms) {
      if (term.source == Source::Labels) settle(facts, term);
    }
    const bool is_callers = terms[0].source == Source::File || terms[0].source == Source::Rule;
    if (const std::optional<LossTerm> masks = is_callers ? mask_term(facts) : std::nullopt) {
      terms[0].weight = 1;
      terms.push_back(*masks);
    }
    return {task_for(facts, terms[0]), with_replay(terms, edits_)};
  }

 private:
  LossRecipe for_views() {
    require_built<kEmbeddingsPart>();
    const int64_t views = view_count(sample_.inputs);
    if (views == 1 || sample_.labels.rank() != 2 || sample_.labels.shape()[1] != views ||
        is_float(sample_.labels.dtype()))
      fail("the contrastive loss needs rows of \"anchor\" and \"positive\", or a dataset with numbered views");
    const bool is_stated =
        has_own_loss(options_) || (options_.kind != Loss::Auto && options_.kind != Loss::Contrastive);
    if (is_stated || options_.label_smoothing > 0 || options_.balance_classes || !options_.class_weights.empty())
      fail("anchors and positives train by the contrastive loss alone, without smoothing or class weights");
    const Network& network = probe_.network().network();
    LossTerm term{.kind = Loss::Contrastive, .output = edits_.output, .labels = kLabelsArray};
    if (options_.output.empty()) {
      const LossRecipe recorded = recorded_loss(network.metadata);
      const bool is_recorded = recorded.task == TaskKind::Embedding && !recorded.terms.empty();
      term.output = is_recorded ? recorded.terms[0].output : embedded_output(network, edits_.output);
    }
    probe_.forget();
    const OutputMeaning& meaning = probe_.facts(sample_.inputs, {term.output}).outputs.at(term.output);
    const size_t rank = meaning.shape.size();
    const bool scores_classes =
        options_.output.empty() && (term.output.starts_with("logits") || !edits_.classes.empty());
    if (scores_classes || edits_.head || rank < 2 || rank > 3 || meaning.batch_axis != 0 || meaning.shape.back() < 2) {
      fail(
          "pairs need a vector for each example or token, but output \"{}\" ({}) is no embedding. Use an encoder "
          "without a head, or name another output with LossOptions::output",
          term.output, to_string(meaning.shape));
    }
    term.scores = {.value = term.output, .classes = meaning.shape.back()};
    return {TaskKind::Embedding, {term}};
  }

  std::vector<LossTerm> stated_terms() const {
    if (!options_.terms.empty()) return loss_terms(options_);
    if (!options_.file.empty()) return {{.source = Source::File}};
    if (options_.rule) return {{.source = Source::Rule}};
    if (!options_.minimize.empty()) return {{.source = Source::Output, .output = options_.minimize}};
    return {{.kind = options_.kind, .labels = kLabelsArray}};
  }

  /// Those that the model was tuned with, where no other loss is stated and they suit this head and this data.
  std::vector<LossTerm> recorded_terms() const {
    const bool has_other_head = edits_.head && !edits_.head_grows;
    if (has_own_loss(options_) || options_.kind != Loss::Auto || has_other_head) return {};
    const Network& network = probe_.network().network();
    std::vector<LossTerm> terms = recorded_loss(network.metadata).terms;
    for (const LossTerm& term : terms) {
      if (term.source != Source::Labels && term.source != Source::Output) {
        note_(
            "The model was tuned with a loss of your own, which it does not hold; this loss follows from the labels.");
        return {};
      }
      if (std::ranges::count(network.graph.outputs, term.output, &Port::name) == 0) return {};
      if (term.kind == Loss::Contrastive) return {};
      if (term.source == Source::Labels && find_array(sample_, term.labels) == nullptr) return {};
    }
    const bool is_for_other_output = !terms.empty() && !options_.output.empty() && terms[0].output != edits_.output;
    return is_for_other_output ? std::vector<LossTerm>() : terms;
  }

  /// A later fine-tune may be for anything, so it takes over only the two losses that labels cannot imply.
  void carry_over(Loss kind, LossTerm& term) const {
    if (term.kind != Loss::Auto || !recorded_term_ || recorded_term_->kind != kind) return;
    term.kind = kind;
    note_(text("The loss is {}, as when the model was tuned; LossOptions::kind chooses another.",
               kind == Loss::Ctc ? "CTC" : "binary cross-entropy"));
  }

  void settle(const ModelFacts& facts, LossTerm& term) const {
    if (term.kind == Loss::Detection) fail("the loss of a detector needs boxes as labels, and is no term among others");
    const OutputMeaning& meaning = facts.outputs.at(term.output);
    const Tensor& labels = data_array(sample_, term.labels);
    const DType type = facts.values.at(meaning.value).type;
    if (!is_float(type)) {
      fail("output \"{}\" is {}, so it has no loss; choose one that holds scores with LossOptions::output", term.output,
           to_string(type));
    }
    Match match = Match::Sure;
    if (term.kind == Loss::Auto && recorded_blank(edits_.metadata)) term.kind = Loss::Ctc;
    carry_over(Loss::Ctc, term);
    if (term.kind == Loss::Ctc) {
      count_frames(meaning, term);
    } else {
      const bool was_dense = term.dense;
      match = match_labels(facts, labels, term);
      if (match == Match::None) {
        fail(
            "labels of shape {} do not fit output \"{}\", which has shape {} for {} examples: give one class number "
            "for each example or token, or targets in the output's shape",
            to_string(labels.shape()), term.output, to_string(meaning.shape), facts.rows);
      }
      // Targets in place of class numbers, or the reverse, need another loss. Binary cross-entropy takes both.
      if (follows_record_ && term.dense != was_dense && term.kind != Loss::BinaryCrossEntropy) {
        term.kind = Loss::Auto;
        term.label_smoothing = 0;
        term.balances_classes = false;
        term.class_weights.clear();
      }
      if (term.dense && term.scores.classes > 1) carry_over(Loss::BinaryCrossEntropy, term);
      if (term.kind == Loss::Auto && meaning.kind == Holds::Scores && term.output == edits_.output) {
        const Metadata& metadata = probe_.network().network().metadata;
        if (has_problem_type(metadata, kMultiLabelProblem)) term.kind = Loss::BinaryCrossEntropy;
        if (has_problem_type(metadata, "regression") && term.dense) term.kind = Loss::MeanSquaredError;
      }
      if (term.kind == Loss::Auto && are_amounts(meaning, term, labels)) term.kind = Loss::MeanSquaredError;
      if (term.kind == Loss::Auto) term.kind = implied_loss(meaning.kind, term, labels.dtype());
    }
    aim_at_scores(meaning, term);
    term.scores.gives_amounts = term.kind == Loss::BinaryCrossEntropy && meaning.kind == Holds::Probabilities &&
                                reconstructs_table(term, labels);
    take_options(term);
    check_term(term);
    note_assumptions(term, match);
  }

  /// Whether the labels are rows of numbers that are also the one input, as an autoencoder's are.
  bool reconstructs_table(const LossTerm& term, const Tensor& labels) const {
    return kTablesPart.is_built && term.dense && !term.weight && labels.rank() == 2 && sample_.inputs.size() == 1 &&
           labels.to_vector<float>() == sample_.inputs.begin()->second.to_vector<float>();
  }

  /// Such as counts or grams, which no cross-entropy takes. A mask of 0 and 255 is none, and is refused.
  bool are_amounts(const OutputMeaning& meaning, const LossTerm& term, const Tensor& labels) const {
    if (!kTablesPart.is_built || !term.dense || meaning.shape.size() >= 4) return false;
    if (meaning.kind == Holds::Probabilities && reconstructs_table(term, labels))
      return std::ranges::any_of(labels.to_vector<double>(), [](double label) { return label < 0 || label > 1; });
    const bool names_classes = !edits_.classes.empty() && term.output == edits_.output;
    return meaning.kind == Holds::Scores && !names_classes && !are_yes_or_no(labels, options_.ignore_index);
  }

  void count_frames(const OutputMeaning& meaning, LossTerm& term) const {
    if (meaning.shape.size() != 3) {
      fail(
          "CTC needs scores for each example, frame and class, but output \"{}\" has shape {}; choose another with "
          "LossOptions::output",
          term.output, to_string(meaning.shape));
    }
    const Shape shape = permuted(meaning.shape, meaning.sequence_order());
    const SharedNetwork& network = probe_.network();
    term.scores.frames = has_open_lengths(network.graph(), network.batch_layout()) ? 0 : shape[1];
    term.scores.classes = shape[2];
    term.scores.blank =
        recorded_blank(edits_.metadata).value_or(recorded_blank(network.network().metadata).value_or(0));
    if (kSpeechPart.is_built && term.scores.blank >= shape[2])
      fail("CTC's blank is class {}, but output \"{}\" has {} classes", term.scores.blank, term.output, shape[2]);
  }

  void take_options(LossTerm& term) const {
    if (!term.ignore_index || options_.ignore_index != LossOptions().ignore_index)
      term.ignore_index = options_.ignore_index;
    // Among several terms, smoothing and class weights are for the classifiers.
    if (term.weight && (!term.classifies() || term.kind == Loss::Ctc)) return;
    if (options_.label_smoothing > 0) term.label_smoothing = options_.label_smoothing;
    if (!options_.balance_classes && options_.class_weights.empty()) return;
    term.balances_classes = options_.balance_classes;
    term.class_weights = options_.class_weights;
  }

  void note_assumptions(const LossTerm& term, Match match) const {
    const std::string whose = term.weight ? text("For \"{}\": ", term.labels) : "";
    if (term.scores.takes_logits && term.kind != Loss::Ctc) {
      note_(text("{}The loss is taken before the final {}.", whose,
                 term.scores.holds == Holds::Distribution ? "Softmax" : "Sigmoid"));
    }
    if (match == Match::Guessed && term.kind == Loss::CrossEntropy) {
      note_(
          text("{}The graph does not tell which axis of \"{}\" holds the classes; took axis {}, with the batch "
               "first. LossOptions::output picks another output.",
               whose, term.output, term.scores.class_axis));
    }
  }

  /// The caller's loss tells nothing of how good masks are, so these are measured beside it.
  std::optional<LossTerm> mask_term(const ModelFacts& facts) const {
    const Tensor& labels = sample_.labels;
    const OutputMeaning& meaning = facts.outputs.at(edits_.output);
    if (labels.rank() < 3 || meaning.interleaves || !is_float(facts.values.at(meaning.value).type)) return std::nullopt;
    LossTerm term{.output = edits_.output, .labels = kLabelsArray, .weight = 0, .ignore_index = options_.ignore_index};
    if (match_labels(facts, labels, term) == Match::None) return std::nullopt;
    term.kind = implied_loss(meaning.kind, term, labels.dtype());
    if (term.is_regression()) term.kind = Loss::BinaryCrossEntropy;
    const auto is_class = [&](double label) {
      const bool is_in_range = label >= 0 && label < (term.dense ? 2 : term.scores.classes);
      return label == std::floor(label) && (is_in_range || label == static_cast<double>(options_.ignore_index));
    };
    if (!std::ranges::all_of(labels.to_vector<double>(), is_class)) return std::nullopt;
    aim_at_scores(meaning, term);
    return term;
  }

  TaskKind task_for(const ModelFacts& facts, const LossTerm& term) const {
    if (term.source != Source::Labels) {  // the loss may be on an embedding, so only the model can tell of classes
      const Holds holds = facts.outputs.at(term.output).kind;
      if (holds == Holds::Probabilities) return TaskKind::MultiLabel;
      const bool has_classes = holds == Holds::Distribution || !edits_.classes.empty() || edits_.head;
      return has_classes ? TaskKind::Classification : TaskKind::Regression;
    }
    if (term.scores.holds == Holds::Probabilities && term.dense && term.scores.classes > 1) {
      const auto is_yes_or_no = [](double label) { return label == std::floor(label); };
      const std::vector<double> labels = data_array(sample_, term.labels).to_vector<double>();
      if (!std::ranges::all_of(labels, is_yes_or_no)) return TaskKind::Regression;  // such as an autoencoder's pixels
    }
    return term.task();
  }

  Probe& probe_;
  const Edits& edits_;
  const LossOptions& options_;
  const Batch& sample_;
  const Note& note_;
  bool follows_record_ = false;
  std::optional<LossTerm> recorded_term_;  ///< Where the record is of one loss on the labels.
};

}  // namespace

LossRecipe resolve_loss(Probe& probe, const Edits& edits, const LossOptions& options, const Batch& sample, LossUse use,
                        const Note& note) {
  if (options.kind == Loss::Detection) require_built<kBoxesPart>();
  if (kBoxesPart.is_built && is_for_boxes(probe.network().network(), options, &sample.labels))
    return detection_loss(probe, edits, options, sample, use);
  return LossChoice(probe, edits, options, sample, note).make(use);
}

TaskKind resolve_task(const Network& network, const std::string& output, const OutputMeaning& meaning) {
  const LossRecipe recorded = recorded_loss(network.metadata);
  const bool is_recorded = !recorded.terms.empty() && recorded.terms[0].output == output;
  const bool gives_values = is_recorded && recorded.task == TaskKind::Regression;  // as a loss of the caller's left it
  if (kBoxesPart.is_built && !gives_values && finds_boxes(network)) {
    require_detector(network, output);
    return TaskKind::Detection;
  }
  if (is_recorded && recorded.task == TaskKind::Detection) require_detector(network, output);
  if (is_recorded) return recorded.task;
  if (has_problem_type(network.metadata, "regression")) return TaskKind::Regression;
  if (meaning.kind == Holds::Probabilities) return TaskKind::MultiLabel;
  if (meaning.kind == Holds::Scores && has_problem_type(network.metadata, kMultiLabelProblem))
    return TaskKind::MultiLabel;
  if (meaning.kind == Holds::Distribution || !recorded_classes(network.metadata).empty())
    return TaskKind::Classification;
  const std::optional<Head> head = head_of(network.graph, output, [&] { return meaning; });
  return head && head->classes() > 1 ? TaskKind::Classification : TaskKind::Regression;
}

std::optional<int64_t> recorded_blank(const Metadata& metadata) {
  if constexpr (!kSpeechPart.is_built) return std::nullopt;
  const auto entry = metadata.find("regio.ctc.blank");
  if (entry == metadata.end()) return std::nullopt;
  const double blank = decimal_number(entry->second).value_or(-1);
  if (!(blank >= 0 && blank < INT32_MAX)) fail("{} is \"{}\", which is no class", entry->first, entry->second);
  return static_cast<int64_t>(blank);
}

bool are_yes_or_no(const Tensor& labels, int64_t ignore_index) {
  const auto fits = [&](double label) {
    return label == 0 || label == 1 || label == static_cast<double>(ignore_index);
  };
  return std::ranges::all_of(labels.to_vector<double>(), fits);
}

std::vector<LossTerm> with_replay(std::vector<LossTerm> terms, const Edits& edits) {
  if (!edits.kept.absent.empty() && !has_class_branch(edits))
    terms.push_back({.source = Source::Replay, .output = edits.output});
  return terms;
}

void balance_classes(LossTerm& term, const ClassCounts& counts) {
  double labels = 0;
  for (const auto& [number, count] : counts) labels += count;
  term.class_weights.assign(term.label_values(), 1);
  for (const auto& [number, count] : counts) term.class_weights[number] = labels / (count * std::ssize(counts));
}

}  // namespace regio
