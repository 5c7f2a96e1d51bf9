// The terms that a loss is made of.
#pragma once

#include "geometry/grad/gradient.hpp"
#include "regio/dataset.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/recipe/tuning.hpp"

namespace regio {

/// Names the example at a row of a batch.
using Describe = std::function<std::string(int64_t row)>;

// The feeds of a term against labels.
constexpr const char* kLabelsFeed = "regio.labels";    ///< As floats; 0 where ignored.
constexpr const char* kWeightsFeed = "regio.weights";  ///< For each position: how often it counts, as a rule 1 or 0.
// Those of CTC. An alignment's states are an example's labels with a blank before, between and after them.
constexpr const char* kStatesFeed = "regio.ctc_states";
constexpr const char* kSharesFeed = "regio.ctc_shares";  ///< One over the number of labels, as PyTorch's mean has it.
/// For the terms after the first: its LoweredLoss::count.
constexpr const char* kCountBinding = "regio.count";

/// Feeds or bindings, with those whose names start with `prefix` again without it.
template <class Map>
Map with_own_names(const Map& entries, const std::string& prefix) {
  Map all = entries;
  for (const auto& [name, entry] : entries) {
    if (name.starts_with(prefix)) all[name.substr(prefix.size())] = entry;
  }
  return all;
}

/// A batch's labels, as a loss reads them.
struct Targets {
  Tensors feeds;             ///< Each has a first axis of examples. An example whose rows are zeros counts for nothing.
  double total = 1;          ///< What the sum of the losses is divided by to give the mean.
  ClassCounts class_counts;  ///< Where classes are to be balanced, or each example is of one.
  std::vector<double> term_totals;  ///< Of a sum of weighted terms: each one's own total.
};

struct LoweredLoss {
  Value sum;                ///< A scalar: the sum over the examples, which Targets::total turns into the mean.
  Value count;              ///< A float scalar: how many examples or positions that sum is over.
  Values figures;           ///< For the metric. A training step does not compute them.
  std::vector<Seed> seeds;  ///< Where the backward pass starts, besides at `sum`.
  Value minimised;          ///< If set, `sum` is only for the report, and has the gradient of this scalar.

  Value minimised_sum() const { return minimised ? minimised : sum; }
  void minimise_instead(Value other);
};

class Term {
 public:
  explicit Term(LossTerm term) : stated(std::move(term)) {}
  virtual ~Term() = default;

  /// The values of the graph, and the feeds of the data's arrays, that it reads.
  virtual std::vector<std::string> values() const { return {stated.scores.value}; }
  /// Throws on a label that is wrong, naming its example.
  virtual Targets targets(const Batch& batch, const Describe& describe) const = 0;
  /// May bind weights anew, before the model is lowered.
  virtual void hold(Trace& /*trace*/) const {}
  /// Its values and its targets' feeds are bound.
  virtual LoweredLoss lower(const Trace& trace) const = 0;
  /// Whether it is no sum over the examples, so that a batch cannot be cut.
  virtual bool mixes_examples() const { return false; }

  const LossTerm stated;

 protected:
  /// As ScoreLayout says.
  Value lower_scores(const Trace& trace) const;
};

/// A caller's rule, as lowering calls it.
struct LossRule {
  CustomRules::mapped_type lower;
};

/// The cross-entropies, MSE and L1 of one output against labels.
std::unique_ptr<Term> label_term(const LossTerm& term);
std::unique_ptr<Term> ctc_term(const LossTerm& term);
std::unique_ptr<Term> detection_term(const LossTerm& term);
/// One that a graph computes from the whole batch: that of LossOptions::file or `rule`, or the model's own.
std::unique_ptr<Term> graph_term(const LossTerm& term, const SharedNetwork& network, const LossOptions& options,
                                 const Batch& sample);
/// The caller's own loss, known by its gradients at these outputs. `feed_gradients` gives their feeds.
std::unique_ptr<Term> gradient_term(std::vector<std::string> outputs);
/// Holds the head's rows of the absent classes still, and replays these classes if the recipe says so.
std::unique_ptr<Term> replay_term(const LossTerm& term, const Tuning& tuning, const KeptClasses& kept);

}  // namespace regio
