// What the frozen layers before the first trained weight make of each example, computed once.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// Where the graph is cut.
struct FrozenPrefix {
  std::vector<std::string> values;  ///< The prefix's results and the inputs that the rest reads; examples come first.
  int64_t example_bytes = 0;
};

/// Nothing where the prefix takes no more than the share `least_gain` of a step. It ends at values that have one
/// shape for the sample and for `others`, examples of other lengths.
std::optional<FrozenPrefix> find_frozen_prefix(TrainStep& step, const Objective& objective, const Minibatch& sample,
                                               const std::vector<Batch>& others, double least_gain);

/// Examples are computed in the batches of `order`, whichever batch asks for them first. So what is cached does not
/// depend on where a run was resumed, even where the prefix rounds differently in other company.
class PrefixCache {
 public:
  /// Throws ErrorKind::Io unless the scratch directory has room to spare for it.
  PrefixCache(TrainStep& step, FrozenPrefix prefix, const Examples& examples, std::vector<int64_t> order);

  /// The prefix's values beside the inputs. An input whose elements only the prefix reads holds zeros.
  Batch read(Positions positions, const CancelCheck& cancelled);
  /// The time that the prefix has taken to compute since the last call.
  double take_forward_ms() { return std::exchange(forward_ms_, 0); }

 private:
  void fill(int64_t block, const CancelCheck& cancelled);
  /// Writes a record for each position, from the first rows of the columns.
  void store(Positions positions, const std::vector<Tensor>& columns);

  TrainStep& step_;
  FrozenPrefix prefix_;
  const Examples& examples_;
  std::vector<int64_t> order_;
  std::vector<int64_t> block_at_;  ///< By position.
  std::vector<bool> filled_;       ///< By block.
  std::shared_ptr<File> file_;
  std::vector<Builder::Result> columns_;  ///< Of one example: the prefix's values, then the labels.
  int64_t record_bytes_ = 0;
  Tensors blank_inputs_;
  double forward_ms_ = 0;
};

}  // namespace regio
