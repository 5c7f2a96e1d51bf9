// Finding the learning rate that a model bears.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// The highest rate of AdamW that does not ruin the features, told by how far trial steps move those of some examples.
/// The step must be prepared. However it ends, the weights are as they were, and the optimiser is new.
double find_safe_rate(TrainStep& step, const Objective& objective, const StageData& data, const CancelCheck& cancelled);

}  // namespace regio
