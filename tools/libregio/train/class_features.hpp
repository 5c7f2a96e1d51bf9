// Measuring the record of the classes.
#pragma once

#include <set>

#include "tools/libregio/train/features.hpp"

namespace regio {

/// The mean and spread of the head's features for each class, over a sample of its examples.
class ClassSampler {
 public:
  /// `classes` are those of a Survey.
  ClassSampler(const TrainStep& step, const std::vector<int32_t>& classes);

  bool takes(int64_t position) const { return sampled_[position] >= 0; }
  /// As a FeatureVisitor. It passes over what it does not take, and over copies.
  void add(int64_t position, const Batch& example);
  ClassRecord finish();

 private:
  const LinearHead& head_;
  std::vector<int32_t> sampled_;  ///< By position: the class, or -1.
  ClassRecord record_;            ///< By class.
  std::set<uint64_t> seen_;
};

/// Whether a record is wanted, and each example has a named class and one vector of features.
bool can_record_classes(TrainStep& step, const Objective& objective, const StageData& data);
/// In a pass of its own.
ClassRecord measure_classes(TrainStep& step, StageRun& run);

/// The most memory that the record takes while it is measured or saved.
int64_t record_bytes(const LinearHead& head);

}  // namespace regio
