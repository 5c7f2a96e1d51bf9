// A dataset, or a part of one, as a model takes it.
#pragma once

#include "geometry/train/classes.hpp"
#include "geometry/train/objective.hpp"

namespace regio {

using Positions = std::span<const int64_t>;

/// The inputs as `conformed_inputs` gives them, with any number of examples that the labels share.
Batch conformed_batch(const Graph& graph, const Batch& batch);

/// What reading every example has shown.
struct Survey {
  uint64_t fingerprint = 0;
  std::vector<int64_t> class_counts;  ///< Where each label picks one class.
  double total = 0;                   ///< As Targets::total.
  bool uniform = true;                ///< All examples have the same shapes.

  /// Class weights under which each class that occurs counts as much in all.
  std::vector<double> balancing_weights() const;
};

/// Its examples have positions 0, 1, ...; each stands for a row of the dataset, which must outlive it.
class Examples {
 public:
  /// Labels are renumbered to the model's `classes`. Throws if there is no example.
  Examples(Dataset& data, const Graph& graph, const ClassNames& classes);

  /// Moves a random share of the examples into a new set.
  Examples split_off(double share, uint64_t seed);

  int64_t size() const { return static_cast<int64_t>(rows_.size()); }
  bool augments() const { return data_->augments(); }
  Batch read(Positions positions, std::optional<uint64_t> augmentation = std::nullopt) const;
  /// The first `count` examples, or all there are.
  Batch first(int64_t count) const;
  /// What reading a batch of `count` takes beside the batch: its inputs before they are converted.
  int64_t conversion_bytes(int64_t count) const;
  /// Names the example at each row of the batch of these positions, which must outlive the result.
  std::function<std::string(int64_t)> describer(Positions positions) const;

  /// Checks every example, `chunk` at a time.
  Survey survey(const Objective& objective, int64_t chunk, const CancelCheck& cancelled) const;

 private:
  std::vector<int64_t> rows_at(Positions positions) const;
  Tensor renumbered(const Tensor& labels, Positions positions) const;

  Dataset* data_;
  const Graph* graph_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> class_numbers_;
};

/// Batch `number` of `order`; the last may be short.
Positions batch_of(const std::vector<int64_t>& order, int64_t batch_size, int64_t number);

}  // namespace regio
