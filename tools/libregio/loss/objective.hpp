// What a run minimises.
#pragma once

#include "geometry/grad/gradient.hpp"
#include "regio/trainer.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {

/// Names the example at a row of a batch.
using Describe = std::function<std::string(int64_t row)>;
/// How many labels each class has.
using ClassCounts = std::map<int64_t, int64_t>;

// The feeds of a loss against labels.
constexpr const char* kLabelsFeed = "regio.labels";    ///< As floats; 0 where ignored.
constexpr const char* kWeightsFeed = "regio.weights";  ///< For each position: 1, or 0 where ignored.

/// A batch's labels, as its objective reads them.
struct Targets {
  Tensors feeds;             ///< Each has a first axis of examples. An example whose rows are zeros counts for nothing.
  double total = 1;          ///< What the sum of the losses is divided by to give the mean.
  ClassCounts class_counts;  ///< Where classes are to be balanced, or each example is of one.
};

/// Examples as a step takes them.
struct Minibatch {
  Tensors inputs;
  Targets targets;
  int64_t rows = 0;

  Tensors feeds(const BatchLayout& layout, const MicroBatch& part) const;
};

/// Gathers what an evaluation reports beside the loss.
class Metric {
 public:
  virtual ~Metric() = default;
  /// `figures` are the results of LoweredLoss::figures for the micro-batch of these feeds.
  virtual void add(const Tensors& feeds, std::span<const Tensor> figures) = 0;
  virtual void report(const ClassNames& names, Evaluation& evaluation) const = 0;
};

struct LoweredLoss {
  Value sum;                ///< A scalar: the sum over the examples, which Targets::total turns into the mean.
  Values figures;           ///< For the tally. A training step does not compute them.
  std::vector<Seed> seeds;  ///< Where the backward pass starts, unless it does at `sum`.
};

class Objective {
 public:
  virtual ~Objective() = default;

  /// The values of the graph, and the feeds of the data's arrays, that the loss reads.
  virtual std::vector<std::string> values() const = 0;
  /// Throws on a label that is wrong, naming its example.
  virtual Targets targets(const Batch& batch, const Describe& describe) const = 0;
  /// Lowers the model and the loss. The targets' feeds are bound.
  virtual LoweredLoss lower(const Trace& trace) const = 0;
  /// Whether the loss is no sum over the examples, so that a batch cannot be cut.
  virtual bool mixes_examples() const { return false; }
  /// How many classes the labels can name, or 0 if they name none.
  virtual int64_t class_count() const { return 0; }
  /// Null if there is nothing to report but the loss.
  virtual std::unique_ptr<Metric> tally() const { return nullptr; }
  /// Weighs the classes so that each that occurs counts as much in all. Plans that were compiled before are stale.
  virtual void balance(const ClassCounts& /*counts*/) {}
  /// A sentence on what was assumed, or nothing.
  virtual std::string note() const { return {}; }

  Minibatch minibatch(const Batch& batch, const Describe& describe) const {
    return {batch.inputs, targets(batch, describe), batch.labels.shape()[0]};
  }
};

/// The loss that the options ask for, or that the labels of `sample` imply. Lowers the model once.
std::unique_ptr<Objective> choose_objective(const Session& session, const std::string& output,
                                            const LossOptions& options, const Batch& sample);

/// Throws on an array of the batch that neither the model nor the loss reads.
void require_known_arrays(const Graph& graph, const Objective& objective, const Batch& batch);
/// What tells one loss of the caller's from another, for a checkpoint. Empty where the options state none.
std::string own_loss_identity(const LossOptions& options);

/// The caller's own loss, known by its gradients at these outputs, which `feed_gradients` has put among the targets.
class GivenGradients final : public Objective {
 public:
  explicit GivenGradients(std::vector<std::string> outputs) : outputs_(std::move(outputs)) {}

  std::vector<std::string> values() const override { return outputs_; }
  Targets targets(const Batch& /*batch*/, const Describe& /*describe*/) const override { return {}; }
  LoweredLoss lower(const Trace& trace) const override;

 private:
  std::vector<std::string> outputs_;
};

/// Throws if the sum of the totals of all batches is 0.
void require_counted_labels(double total);

}  // namespace regio
