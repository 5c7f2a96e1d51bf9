// The loop over a recipe's stages: which examples each gets, checkpoints, cancelling and the result.
#pragma once

#include "tools/libregio/train/checkpoints.hpp"
#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// As Trainer::fit, but for notes, which go to the step. `checkpoints` may be null; a recipe there must have the
/// step's edits.
FitResult fit(TrainStep& step, Examples examples, std::optional<Examples> validation, Checkpoints* checkpoints,
              const FitCallbacks& callbacks);

/// The first stage that trains more than a new head, or else the first.
int64_t first_full_stage(const std::vector<Stage>& stages);
/// The stages of a new fit on so many examples, beside which `held_out` validate.
std::vector<Stage> stages_of_fit(TrainStep& step, int64_t examples, int64_t held_out);

}  // namespace regio
