// What the frozen layers before the first trained weight make of each example, computed once.
#pragma once

#include "geometry/train/examples.hpp"
#include "geometry/train/learner.hpp"
#include "regio/files.hpp"

namespace regio {

/// Where the graph is cut.
struct FrozenPrefix {
  std::vector<std::string> values;  ///< Computed by the prefix and read by the rest, one row for each example.
  Names inputs;                     ///< The model's inputs whose elements the rest reads too.
  int64_t example_bytes = 0;        ///< Of both.
};

/// Nothing where the prefix is too small a part of a step to be worth keeping.
std::optional<FrozenPrefix> find_frozen_prefix(Session& session, Learner& learner, const Lesson& sample,
                                               const Split& split);

/// Examples are computed in the batches of `order`, whichever batch asks for them first. So what is cached does not
/// depend on where a run was resumed, even where the prefix rounds differently in other company.
class PrefixCache {
 public:
  struct Setup {
    Session& session;
    FrozenPrefix prefix;
    Split split;
    int64_t batch_size;
    std::string scratch_directory;
  };
  PrefixCache(Setup setup, const Examples& examples, std::vector<int64_t> order);

  /// Whether the disk has room to spare for it.
  bool fits() const;
  /// The prefix's values beside the inputs. An input whose elements only the prefix reads holds zeros.
  Batch read(Positions positions, const CancelCheck& cancelled);
  /// The time that the prefix has taken to compute since the last call.
  double take_forward_ms();

 private:
  void fill(int64_t block, const CancelCheck& cancelled);
  /// Writes a record for each row of the columns.
  void store(Positions positions, const std::vector<Tensor>& columns);

  Setup setup_;
  const Examples& examples_;
  std::vector<int64_t> order_;
  std::vector<int64_t> block_at_;  ///< By position.
  std::vector<bool> filled_;       ///< By block.
  std::shared_ptr<File> file_;
  std::vector<Builder::Result> columns_;  ///< Of one example: the prefix's values, its inputs, then the labels.
  int64_t record_bytes_ = 0;
  Tensors blank_inputs_;
  double forward_ms_ = 0;
};

}  // namespace regio
