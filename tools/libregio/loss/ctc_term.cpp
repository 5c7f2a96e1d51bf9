// Connectionist temporal classification: the loss of a sequence of labels whose frames are not known.
#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/builder/scan.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/recipe/probe/output_meaning.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// The states of an alignment: an example's labels with a blank before, between and after them, then more blanks.
constexpr const char* kStatesFeed = "regio.ctc_states";
constexpr const char* kLengthsFeed = "regio.ctc_lengths";  ///< How many labels each example has.
constexpr const char* kSharesFeed = "regio.ctc_shares";    ///< One over that, as PyTorch's mean has it.

constexpr int64_t kBlank = 0;
/// Stands for the logarithm of 0, whose differences would be NaN.
constexpr double kImpossible = -1e30;

/// Each state's entry of the state `distance` before it.
Value from_earlier_state(Value by_state, int64_t distance, double before_first) {
  const Value start = full(by_state.builder(), {by_state.extent(0), distance}, before_first, by_state.dtype());
  return slice(concat({start, by_state}, 1), 1, 0, by_state.extent(1));
}

Value log_sum_exp(Value a, Value b, Value c) {
  const Value most = stop_gradient(maximum(maximum(a, b), c));
  return most + log(exp(a - most) + exp(b - most) + exp(c - most));
}

/// For each example, the logarithm of the summed probability of all its alignments.
Value alignment_likelihood(Value log_probabilities, Value states, Value lengths) {
  Builder& builder = states.builder();
  const Index n = index(states.extent(0));
  const Index t = index(log_probabilities.extent(1));
  const Index s = index(states.extent(1));
  const Value emitted = raster({t, n, s}, log_probabilities({n, t, 0}).indexed(2, states({n, s})));

  // An alignment stays, goes on, or skips the blank between two labels that differ.
  const Value impossible = builder.scalar(kImpossible, emitted.dtype());
  const Value skip_cost = select(equal(states, from_earlier_state(states, 2, kBlank)), impossible, 0);
  const Value start = select(equal(expand(iota(builder, s.extent()), states.shape()), 0), 0, impossible);
  const auto advance = [&](const Turn& now) {
    const Value stayed = now.states[0];
    const Value moved = from_earlier_state(stayed, 1, kImpossible);
    const Value skipped = from_earlier_state(stayed, 2, kImpossible) + skip_cost;
    return Turn{{log_sum_exp(stayed, moved, skipped) + now.entries[0]}, {}};
  };
  const Value reached = scan({{start}, {emitted}}, advance).states[0];

  // It ends in the last blank, or in the last label.
  const Value last = lengths * 2;
  const auto at_last = [&](Value by_state) { return raster({n}, by_state({n, 0}).indexed(1, last({n}))); };
  return log_sum_exp(at_last(reached), at_last(from_earlier_state(reached, 1, kImpossible)), impossible);
}

/// Counts the examples that the likeliest class of each frame spells without a fault.
class SpellingMetric final : public Metric {
 public:
  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const std::span<float> shares = feeds.at(kSharesFeed).values<float>();
    for (int64_t row = 0; row < std::ssize(shares); ++row) {
      if (shares[row] == 0) continue;
      std::vector<int64_t> spelt = figures[0].rows(row, row + 1).to_vector<int64_t>();
      spelt.erase(std::unique(spelt.begin(), spelt.end()), spelt.end());
      std::erase(spelt, kBlank);
      std::vector<int64_t> labels = feeds.at(kStatesFeed).rows(row, row + 1).to_vector<int64_t>();
      std::erase(labels, kBlank);
      correct_ += spelt == labels ? 1 : 0;
      ++counted_;
    }
  }

  void report(const ClassNames& /*names*/, Evaluation& evaluation) const override {
    evaluation.accuracy = static_cast<double>(correct_) / static_cast<double>(counted_);
  }

 private:
  int64_t correct_ = 0;
  int64_t counted_ = 0;
};

class CtcObjective final : public Objective {
 public:
  CtcObjective(const Session& session, const std::string& output, const LossOptions& options, const Batch& sample)
      : output_(output), meaning_(read_output(session, sample.inputs, output)), padding_(options.ignore_index) {
    const BatchLayout& layout = session.batch_layout();
    const MicroBatch part = micro_batching_of(layout).cut(sample.labels.shape()[0])[0];
    session.trace(part.of_inputs(layout, sample.inputs), [&](Trace& trace) {
      const Value scores = lower_scores(trace);
      frames_ = scores.extent(1);
      classes_ = scores.extent(2);
    });
    if (has_open_lengths(session.network().graph(), layout)) frames_ = INT64_MAX;
  }

  std::vector<std::string> values() const override { return {output_}; }
  std::unique_ptr<Metric> tally() const override { return std::make_unique<SpellingMetric>(); }

  Targets targets(const Batch& batch, const Describe& describe) const override {
    if (batch.labels.rank() != 2) {
      fail("CTC needs labels of shape [examples, length], padded with {}, but they have shape {}", padding_,
           to_string(batch.labels.shape()));
    }
    const int64_t rows = batch.labels.shape()[0];
    const Tensor states(DType::Int64, {rows, 2 * batch.labels.shape()[1] + 1});
    const Tensor lengths(DType::Int64, {rows});
    const Tensor shares(DType::Float32, {rows});
    for (int64_t row = 0; row < rows; ++row) {
      const std::vector<int64_t> labels = checked_labels(batch.labels.rows(row, row + 1), row, describe);
      const std::span<int64_t> row_states = states.rows(row, row + 1).values<int64_t>();
      for (size_t k = 0; k < labels.size(); ++k) row_states[2 * k + 1] = labels[k];
      lengths.values<int64_t>()[row] = std::ssize(labels);
      shares.values<float>()[row] = 1 / static_cast<float>(std::max<size_t>(labels.size(), 1));
    }
    return {{{kStatesFeed, states}, {kLengthsFeed, lengths}, {kSharesFeed, shares}}, static_cast<double>(rows)};
  }

  LoweredLoss lower(const Trace& trace) const override {
    const Value scores = lower_scores(trace);
    const Value likelihood =
        alignment_likelihood(log_softmax(scores, 2), trace.bindings.at(kStatesFeed), trace.bindings.at(kLengthsFeed));
    const Value losses = select(less(likelihood, kImpossible / 2), INFINITY, -likelihood);
    const Indices i = indices(scores.shape());
    return {sum(losses * cast(trace.bindings.at(kSharesFeed), losses.dtype()), {0}, false),
            {extreme(Combine::Max, {i[0], i[1]}, {i[2]}, scores(i)).winner}};
  }

 private:
  /// As [example, frame, class], before any final softmax.
  Value lower_scores(const Trace& trace) const {
    const bool is_distribution = meaning_.kind == OutputMeaning::Kind::Distribution;
    Value scores = trace.lower({is_distribution ? meaning_.value : output_})[0];
    if (scores.rank() != 3 || !is_float(scores.dtype())) {
      fail(
          "CTC needs scores for each example, frame and class, but output \"{}\" is {} {}; choose another with "
          "LossOptions::output",
          output_, to_string(scores.dtype()), to_string(scores.shape()));
    }
    trace.builder.set_origin("the loss");
    if (is_distribution) scores = logits_of(scores, meaning_.kind);
    Axes order = meaning_.batch_first();
    if (meaning_.class_axis == order[1]) std::swap(order[1], order[2]);
    return transpose(scores, order);
  }

  /// One example's labels, without the padding.
  std::vector<int64_t> checked_labels(const Tensor& padded, int64_t row, const Describe& describe) const {
    std::vector<int64_t> labels;
    int64_t least_frames = 0;
    for (const double label : padded.to_vector<double>()) {
      if (label == static_cast<double>(padding_)) continue;
      if (!(label > kBlank && label < static_cast<double>(classes_)) || label != std::floor(label)) {
        fail(
            "{}: label {} is none of the classes 1 to {}. Class 0 is CTC's blank; pad labels with {}, or set "
            "LossOptions::ignore_index",
            describe(row), label, classes_ - 1, padding_);
      }
      const bool repeats = !labels.empty() && labels.back() == static_cast<int64_t>(label);
      least_frames += repeats ? 2 : 1;
      labels.push_back(static_cast<int64_t>(label));
    }
    if (least_frames > frames_) {
      fail("{}: its labels need {} frames, but the model gives {}. Shorten or remove it", describe(row), least_frames,
           frames_);
    }
    return labels;
  }

  std::string output_;
  OutputMeaning meaning_;
  int64_t padding_;
  int64_t frames_ = 0;
  int64_t classes_ = 0;
};

}  // namespace

std::unique_ptr<Objective> ctc_objective(const Session& session, const std::string& output, const LossOptions& options,
                                         const Batch& sample) {
  require_built<kLossesPart>();
  return std::make_unique<CtcObjective>(session, output, options, sample);
}

}  // namespace regio
