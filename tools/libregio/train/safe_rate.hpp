// Finding the learning rate that a model bears.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// The rate at which one step of AdamW changes the features of some examples by a set share of how much they differ.
/// The step must be prepared. However it ends, the weights are as they were, and the optimiser is new.
double find_safe_rate(TrainStep& step, const Objective& objective, const Examples& examples,
                      const CancelCheck& cancelled);

}  // namespace regio
