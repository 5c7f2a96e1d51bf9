// What a run minimises: a list of terms, over one forward pass.
#pragma once

#include "core/parts.hpp"
#include "tools/libregio/loss/terms.hpp"

namespace regio {

/// Examples as a step takes them.
struct Minibatch {
  Tensors inputs;
  Targets targets;
  int64_t rows = 0;
  int64_t first = 0;      ///< Where it starts, if it is one group of a batch.
  bool is_piece = false;  ///< It is a group of texts in a shape that was chosen for them, and is not cut further.

  std::vector<MicroBatch> parts(const MicroBatching& batching) const;
  Tensors feeds(const BatchLayout& layout, const MicroBatch& part) const;
};

/// A batch: whole, in groups of one length, or in pieces. Each one's Targets::total is that of all.
using Groups = std::span<const Minibatch>;

class Objective {
 public:
  explicit Objective(std::vector<std::unique_ptr<Term>> terms);

  /// The values of the graph, and the feeds of the data's arrays, that the terms read.
  const std::vector<std::string>& values() const { return values_; }
  /// Throws on a label that is wrong, naming its example.
  Targets targets(const Batch& batch, const Describe& describe) const;
  Minibatch minibatch(const Batch& batch, const Describe& describe) const {
    return {batch.inputs, targets(batch, describe), batch.labels.shape()[0]};
  }
  /// The Groups of a batch that was read in parts.
  std::vector<Minibatch> groups(const std::vector<Batch>& parts, const Describe& describe) const;
  /// Lowers the model and the terms. The targets' feeds are bound.
  LoweredLoss lower(Trace& trace) const;
  /// Whether the loss is no sum over the examples, so that a batch cannot be cut.
  bool mixes_examples() const;
  /// Whether it compares the embeddings of several views of the examples. A batch is then cut by taking two passes.
  bool compares_views() const { return kEmbeddingsPart.is_built && terms_[0]->stated.kind == Loss::Contrastive; }
  bool is_one_term() const { return terms_.size() == 1 && !terms_[0]->stated.weight; }

  /// The term that an evaluation reports on, and whose figures `lower` gives: the first that classifies, or the first.
  const LossTerm& measured() const { return terms_[measured_]->stated; }
  /// A micro-batch's feeds, with those of that term under its own names.
  Tensors feeds_of_measured(const Tensors& feeds) const;
  /// How many classes its labels can name, or 0 if they name none.
  int64_t class_count() const;

  /// Throws on an array of the batch that neither the model nor the loss reads.
  void require_known_arrays(const Graph& graph, const Batch& batch) const;

 private:
  void set_term_factors(Targets& targets, int64_t rows) const;

  std::vector<std::unique_ptr<Term>> terms_;
  std::vector<std::string> values_;
  size_t measured_ = 0;
};

/// Throws if the sum of the totals of all batches is 0.
void require_counted_labels(double total);

}  // namespace regio
