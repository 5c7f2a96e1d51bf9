// The objective of one output and its labels.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/counted_positions.hpp"
#include "tools/libregio/loss/formulas.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/recipe/probe/output_meaning.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

using Holds = OutputMeaning::Kind;

class ClassMetric final : public Metric {
 public:
  /// With several labels for each example, the tally is of yes and no, and not `by_class`.
  ClassMetric(bool by_class, bool of_pixels, bool is_binary)
      : by_class_(by_class), of_pixels_(of_pixels), is_binary_(is_binary) {}

  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const std::span<float> weights = feeds.at(kWeightsFeed).values<float>();
    const std::vector<int64_t> picks = figures[0].to_vector<int64_t>();
    const std::vector<int64_t> labels = figures[1].to_vector<int64_t>();
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      ++classes_[picks[i]].predicted;
      ++classes_[labels[i]].labelled;
      classes_[labels[i]].correct += picks[i] == labels[i] ? 1 : 0;
    }
  }

  void report(const ClassNames& names, Evaluation& evaluation) const override {
    int64_t correct = 0;
    int64_t counted = 0;
    for (auto [number, result] : classes_) {
      correct += result.correct;
      counted += result.labelled;
      result.name = number < names.size() ? names[number] : text("{}", number);
      if (by_class_) evaluation.classes.push_back(result);
    }
    if (counted > 0) evaluation.accuracy = static_cast<double>(correct) / counted;
    if (of_pixels_) evaluation.iou = mean_iou();
  }

 private:
  std::optional<double> mean_iou() const {
    double total = 0;
    int64_t count = 0;
    for (const auto& [number, result] : classes_) {
      if (is_binary_ && number == 0) continue;  // the background
      total += static_cast<double>(result.correct) / (result.labelled + result.predicted - result.correct);
      ++count;
    }
    return count > 0 ? std::optional(total / count) : std::nullopt;
  }

  bool by_class_;
  bool of_pixels_;
  bool is_binary_;
  std::map<int64_t, ClassResult> classes_;
};

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class LabelObjective final : public Objective {
 public:
  LabelObjective(const Session& session, const std::string& output, const LossOptions& options, const Batch& sample)
      : output_(output), meaning_(read_output(session, sample.inputs, output)), format_{options} {
    const MicroBatch part = micro_batching_of(session.batch_layout()).cut(sample.labels.shape()[0])[0];
    Shape shape;
    session.trace(part.of_inputs(session.batch_layout(), sample.inputs),
                  [&](Trace& trace) { shape = lower_scores(trace).shape(); });
    if (!match_labels(shape, part.rows, sample.labels.rows(0, 1).shape())) {
      fail(
          "labels of shape {} do not fit output \"{}\", which has shape {} for {} examples: give one class number for "
          "each example or token, or targets in the output's shape",
          to_string(sample.labels.shape()), output, to_string(shape), part.rows);
    }
    if (options.kind == Loss::Auto) format_.options.kind = implied_loss(sample.labels.dtype());
    check_options();
  }

  std::vector<std::string> values() const override { return {output_}; }
  int64_t class_count() const override { return format_.label_values(); }

  Targets targets(const Batch& batch, const Describe& describe) const override {
    const int64_t rows = batch.labels.shape()[0];
    const int64_t per_row = batch.labels.size() / rows;
    const bool distributions = format_.dense && format_.options.kind == Loss::CrossEntropy;
    const int64_t per_position = distributions ? format_.classes : 1;
    if (per_row == 0 || per_row % per_position != 0) {
      fail("labels of shape {} do not fit {} classes", to_string(batch.labels.shape()), format_.classes);
    }
    const Tensor labels(DType::Float32, {rows, per_row});
    const Tensor weights(DType::Float32, {rows, per_row / per_position});
    Targets targets{{{kLabelsFeed, labels}, {kWeightsFeed, weights}}, 0};
    const bool counts_classes = format_.options.balance_classes || (per_row == 1 && format_.picks_one_class());
    const bool may_ignore = !distributions && !(format_.dense && format_.is_regression());
    for (int64_t row = 0; row < rows; ++row) {
      const Tensor numbers = batch.labels.rows(row, row + 1).cast(DType::Float64);
      const std::span<float> row_labels = labels.values<float>().subspan(row * per_row);
      const std::span<float> row_weights = weights.values<float>().subspan(row * per_row / per_position);
      for (int64_t next = 0; const double label : numbers.values<double>()) {
        const int64_t at = next++;
        if (may_ignore && label == static_cast<double>(format_.options.ignore_index)) continue;
        check_label(label, row, describe);
        row_labels[at] = static_cast<float>(label);
        if (at % per_position != 0) continue;
        row_weights[at / per_position] = 1;
        targets.total += share_of_total(label);
        if (counts_classes) ++targets.class_counts[std::lround(label)];
      }
    }
    if (const std::optional<Tensor> counted = counted_positions(format_, weights))
      targets.feeds[kCountedFeed] = *counted;
    return targets;
  }

  LoweredLoss lower(const Trace& trace) const override {
    const Value scores = lower_scores(trace);
    const Value labels = trace.bindings.at(kLabelsFeed);
    const Value weights = trace.bindings.at(kWeightsFeed);
    if (const auto counted = trace.bindings.find(kCountedFeed); counted != trace.bindings.end()) {
      if (auto loss = loss_at_counted_positions(format_, scores, labels, weights, counted->second)) return *loss;
    }
    const Value sum = summed_loss(format_, scores, labels, weights);
    return {sum, classifies() ? picked_classes(format_, scores, labels) : Values{}};
  }

  std::unique_ptr<Metric> tally() const override {
    if (!classifies()) return nullptr;
    const bool is_binary = format_.dense && format_.options.kind == Loss::BinaryCrossEntropy;
    return std::make_unique<ClassMetric>(format_.picks_one_class() || format_.options.kind == Loss::CrossEntropy,
                                         meaning_.shape.size() >= 4, is_binary);
  }

  void balance(const ClassCounts& counts) override {
    double labels = 0;
    for (const auto& [number, count] : counts) labels += count;
    std::vector<double>& weights = format_.options.class_weights;
    weights.assign(format_.label_values(), 1);
    for (const auto& [number, count] : counts) weights[number] = labels / (count * std::ssize(counts));
  }

  std::string note() const override {
    std::string sentence;
    if (takes_logits()) {
      sentence =
          text("The loss is taken before the final {}.", meaning_.kind == Holds::Distribution ? "Softmax" : "Sigmoid");
    }
    if (guesses_class_axis_ && format_.options.kind == Loss::CrossEntropy) {
      sentence += text(
          "{}The graph does not tell which axis of \"{}\" holds the classes; took axis {}, with the batch "
          "first. LossOptions::output picks another output.",
          sentence.empty() ? "" : " ", output_, format_.class_axis);
    }
    return sentence;
  }

 private:
  bool classifies() const { return !format_.dense || !format_.is_regression(); }

  bool takes_logits() const { return meaning_.kind != Holds::Scores && !format_.is_regression(); }

  /// With the examples on the first axis.
  Value lower_scores(const Trace& trace) const {
    Value scores = trace.lower({takes_logits() ? meaning_.value : output_})[0];
    if (!is_float(scores.dtype())) {
      fail("output \"{}\" is {}, so it has no loss; choose one that holds scores with LossOptions::output", output_,
           to_string(scores.dtype()));
    }
    trace.builder.set_origin("the loss");
    if (takes_logits()) scores = logits_of(scores, meaning_.kind);
    return meaning_.batch_axis > 0 ? transpose(scores, meaning_.batch_first()) : scores;
  }

  /// The axes of the scores that may hold the classes, the likeliest first.
  Axes class_axes(int64_t rank) const {
    Axes axes;
    if (meaning_.class_axis && meaning_.class_axis != meaning_.batch_axis && rank == std::ssize(meaning_.shape)) {
      axes.push_back(*meaning_.class_axis + (*meaning_.class_axis < meaning_.batch_axis ? 1 : 0));
      if (meaning_.kind == Holds::Distribution) return axes;
    }
    const int64_t second = std::min<int64_t>(1, rank - 1);
    const bool is_image = rank >= 4;  // which mostly has its classes first
    axes.insert(axes.end(), {is_image ? second : rank - 1, is_image ? rank - 1 : second});
    return axes;
  }

  /// Finds the class axis from the scores' shape for `rows` examples and the labels' for one. False if none fits.
  bool match_labels(Shape scores, int64_t rows, const Shape& labels) {
    if (scores.empty()) scores = {1};
    if (scores[0] % rows != 0 || element_count(scores) == 0) return false;
    scores[0] /= rows;
    format_.dense = squeezed(scores) == squeezed(labels);
    const auto fits = [&](int64_t axis) {
      return format_.dense || squeezed(with_extent(scores, axis, 1)) == squeezed(labels);
    };
    const Axes axes = class_axes(std::ssize(scores));
    const auto axis = std::ranges::find_if(axes, fits);
    if (axis == axes.end()) return false;
    format_.class_axis = *axis == std::ssize(scores) - 1 ? -1 : *axis;
    format_.classes = scores[*axis];
    guesses_class_axis_ = axes.size() == 2 && squeezed(scores).size() > 1 && std::ranges::all_of(axes, fits);
    return true;
  }

  Loss implied_loss(DType labels) const {
    if (meaning_.kind == Holds::Probabilities) return Loss::BinaryCrossEntropy;
    if (meaning_.kind == Holds::Distribution || !format_.dense) return Loss::CrossEntropy;
    if (is_float(labels)) return Loss::MeanSquaredError;
    return format_.classes == 1 ? Loss::BinaryCrossEntropy : Loss::CrossEntropy;
  }

  void check_options() const {
    const LossOptions& options = format_.options;
    if (options.kind == Loss::CrossEntropy && format_.classes < 2) {
      fail(
          "cross-entropy needs two or more classes, but the output has one value; choose binary cross-entropy or MSE "
          "with LossOptions::kind");
    }
    if (options.kind == Loss::BinaryCrossEntropy && meaning_.kind == Holds::Distribution) {
      fail(
          "binary cross-entropy does not suit an output that ends in Softmax; choose cross-entropy with "
          "LossOptions::kind");
    }
    if (format_.is_regression() && (options.label_smoothing > 0 || !options.class_weights.empty())) {
      fail("LossOptions::label_smoothing and LossOptions::class_weights do not apply to MSE and L1");
    }
    if (options.balance_classes && !format_.picks_one_class()) {
      fail("LossOptions::balance_classes needs class numbers as labels");
    }
    if (!options.class_weights.empty() && options.class_weights.size() != format_.label_values()) {
      fail("{} class weights were given for {} classes; LossOptions::class_weights needs one for each",
           options.class_weights.size(), format_.label_values());
    }
    if (format_.classes > 1 << 24) fail(ErrorKind::Limit, "{} classes are too many", format_.classes);
  }

  void check_label(double label, int64_t row, const Describe& describe) const {
    if (!std::isfinite(static_cast<float>(label))) fail("{}: label {} is not finite", describe(row), label);
    const int64_t classes = format_.classes;
    if (!format_.dense && (label != std::floor(label) || label < 0 || label >= classes)) {
      fail("{}: label {} is not a class of the model, whose {} classes are numbered 0 to {}{}", describe(row), label,
           classes, classes - 1,
           label >= classes ? "; for other classes, give it a new head with TrainOptions::head_classes"
           : label < 0      ? "; to leave such labels out, set LossOptions::ignore_index"
                            : "");
    }
    if (format_.dense && !format_.is_regression() && (label < 0 || label > 1)) {
      fail(
          "{}: label {} is outside [0, 1], which a cross-entropy needs; to fit numbers, choose MSE with "
          "LossOptions::kind",
          describe(row), label);
    }
  }

  /// What one position adds to the divisor of PyTorch's mean.
  double share_of_total(double label) const {
    if (format_.dense) return 1;
    if (format_.options.kind != Loss::CrossEntropy) return static_cast<double>(format_.classes);
    const std::vector<double>& weights = format_.options.class_weights;
    return weights.empty() ? 1 : weights[static_cast<size_t>(label)];
  }

  std::string output_;
  OutputMeaning meaning_;
  LabelFormat format_;
  bool guesses_class_axis_ = false;
};

}  // namespace

std::unique_ptr<Objective> label_objective(const Session& session, const std::string& output,
                                           const LossOptions& options, const Batch& sample) {
  return std::make_unique<LabelObjective>(session, output, options, sample);
}

}  // namespace regio
