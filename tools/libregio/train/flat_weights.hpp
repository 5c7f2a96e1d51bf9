// All that trains as one vector, as a fleet of devices exchanges it. Trainer's methods state the contracts.
#pragma once

#include "tools/libregio/train/step.hpp"

namespace regio {

int64_t flat_size(const TrainState& state);
Tensor flat_weights(TrainStep& step);
void set_flat_weights(TrainStep& step, std::span<const float> weights);
Tensor flat_delta(TrainStep& step, std::span<const float> start, double clip_norm, double noise_multiplier);

}  // namespace regio
