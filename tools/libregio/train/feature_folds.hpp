// The head's features and the targets of all examples, computed once, and dealt into folds for cross-validation.
#pragma once

#include "tools/libregio/recipe/moments.hpp"
#include "tools/libregio/train/features.hpp"
#include "tools/libregio/train/shelf.hpp"

namespace regio {

constexpr int kFolds = 5;
/// Where steps train on all examples, a solve takes a sample of so many.
constexpr int64_t kMostBesideSteps = 50'000;

class FeatureFolds {
 public:
  /// Examples of one fold. Those that cannot be held out are of fold `kFolds`.
  struct Chunk {
    int fold = 0;
    std::vector<int64_t> positions;
    double total = 0;  ///< As in Targets.
    std::map<std::string, Shelf::Place> feeds;
  };

  /// `fixed_rows` is the size that the loss needs its batches to have, if any. `also`, if set, sees each example as it
  /// is without augmentation.
  FeatureFolds(TrainStep& step, const Objective& objective, StageRun& run, std::optional<int64_t> fixed_rows,
               const FeatureVisitor& also, const CancelCheck& cancelled);

  const std::vector<Chunk>& chunks() const { return chunks_; }
  Tensors feeds_of(const Chunk& chunk) const;
  /// How many examples a fold has. No later one has more.
  int64_t size_of(int fold) const { return sizes_[fold]; }
  /// How many examples have the very features of an earlier one.
  int64_t copies() const { return copies_; }
  /// For each feature.
  const std::vector<Moments>& moments() const { return moments_; }

 private:
  Shelf shelf_;
  std::vector<Chunk> chunks_;
  std::vector<int64_t> sizes_;
  std::vector<Moments> moments_;
  int64_t copies_ = 0;
};

/// The most rows that a chunk has.
int64_t most_chunk_rows(const LinearHead& head);

}  // namespace regio
