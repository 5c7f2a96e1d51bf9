// What the layers before the head make of examples.
#pragma once

#include "tools/libregio/train/stage_run.hpp"

namespace regio {

/// Whether the model has a linear head that reads one vector of each example.
bool has_feature_vectors(TrainStep& step, const Objective& objective, const Batch& sample);

/// Gets an example's position, and a batch of that example alone: its labels, the arrays that a loss reads, and its
/// vector under the name by which the head reads it.
using FeatureVisitor = std::function<void(int64_t position, const Batch& example)>;
/// Of the run's training examples, with the present weights. Examples of like length should be neighbours in `order`.
void visit_features(TrainStep& step, StageRun& run, const std::vector<int64_t>& order,
                    std::optional<uint64_t> augmentation, const CancelCheck& cancelled, const FeatureVisitor& visit);

}  // namespace regio
