// The default recipe for a new head. On little data, training everything at once does worse than training the head
// alone, so the head comes first and the rest goes on only while that helps.
#pragma once

#include "tools/libregio/train/fit.hpp"

namespace regio {

/// Whether the step's next fit follows this recipe: only where the options leave rate, length and choice open.
bool trains_head_first(const TrainStep& step);

/// The fit that Trainables::head would give. It leaves the head's weights in the step's state.
FitResult fit_head_alone(TrainStep& step, Objective& objective, const Examples& examples,
                         const std::optional<Examples>& held_out, const FitCallbacks& callbacks,
                         const std::string& checkpoint_directory = {});

}  // namespace regio
