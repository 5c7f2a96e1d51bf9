// Connectionist temporal classification: the loss of a sequence of labels whose frames are not known.
#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/builder/scan.hpp"
#include "tools/libregio/loss/terms.hpp"

namespace regio {
namespace {

constexpr const char* kLengthsFeed = "regio.ctc_lengths";  ///< How many labels each example has.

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
Value alignment_likelihood(Value log_probabilities, Value states, Value lengths, int64_t blank) {
  Builder& builder = states.builder();
  const Index n = index(states.extent(0));
  const Index t = index(log_probabilities.extent(1));
  const Index s = index(states.extent(1));
  const Value emitted = raster({t, n, s}, log_probabilities({n, t, 0}).indexed(2, states({n, s})));

  // An alignment stays, goes on, or skips the blank between two labels that differ.
  const Value impossible = builder.scalar(kImpossible, emitted.dtype());
  const Value skip_cost =
      select(equal(states, from_earlier_state(states, 2, static_cast<double>(blank))), impossible, 0);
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

class CtcTerm final : public Term {
 public:
  using Term::Term;

  Targets targets(const Batch& batch, const Describe& describe) const override {
    if (batch.labels.rank() != 2) {
      fail("CTC needs labels of shape [examples, length], padded with {}, but they have shape {}", padding(),
           to_string(batch.labels.shape()));
    }
    const int64_t rows = batch.labels.shape()[0];
    const Tensor states(DType::Int64, {rows, 2 * batch.labels.shape()[1] + 1});
    std::ranges::fill(states.values<int64_t>(), blank());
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
    const Value likelihood = alignment_likelihood(log_softmax(scores, 2), trace.bindings.at(kStatesFeed),
                                                  trace.bindings.at(kLengthsFeed), blank());
    const Value losses = select(less(likelihood, kImpossible / 2), INFINITY, -likelihood);
    const Indices i = indices(scores.shape());
    const Value shares = cast(trace.bindings.at(kSharesFeed), losses.dtype());
    return {sum(losses * shares, {0}, false),
            sum(cast(less(0.0, shares), shares.dtype()), {0}, false),
            {extreme(Combine::Max, {i[0], i[1]}, {i[2]}, scores(i)).winner}};
  }

 private:
  int64_t padding() const { return stated.ignore_index.value(); }
  int64_t blank() const { return stated.scores.blank; }

  /// One example's labels, without the padding.
  std::vector<int64_t> checked_labels(const Tensor& padded, int64_t row, const Describe& describe) const {
    std::vector<int64_t> labels;
    int64_t least_frames = 0;
    for (const double label : padded.to_vector<double>()) {
      if (label == static_cast<double>(padding())) continue;
      const bool is_class =
          label >= 0 && label < static_cast<double>(stated.scores.classes) && label == std::floor(label);
      if (!is_class || label == static_cast<double>(blank())) {
        fail(
            "{}: label {} is none of the classes {} to {}. Class {} is CTC's blank; pad labels with {}, or set "
            "LossOptions::ignore_index",
            describe(row), label, blank() == 0 ? 1 : 0, stated.scores.classes - 1, blank(), padding());
      }
      const bool repeats = !labels.empty() && labels.back() == static_cast<int64_t>(label);
      least_frames += repeats ? 2 : 1;
      labels.push_back(static_cast<int64_t>(label));
    }
    if (stated.scores.frames > 0 && least_frames > stated.scores.frames) {
      fail("{}: its labels need {} frames, but the model gives {}. Shorten or remove it", describe(row), least_frames,
           stated.scores.frames);
    }
    return labels;
  }
};

}  // namespace

std::unique_ptr<Term> ctc_term(const LossTerm& term) {
  require_built<kLossesPart>();
  return std::make_unique<CtcTerm>(term);
}

}  // namespace regio
