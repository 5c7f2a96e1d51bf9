// The loop over a recipe's stages: which examples each gets, checkpoints, cancelling and the result.
#pragma once

#include "tools/libregio/train/checkpoints.hpp"
#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// Adds to a finished fit's evaluations what the models write for these rows of the validation data.
using AddWriting = std::function<void(FitResult& result, std::span<const int64_t> rows)>;

/// As Trainer::fit, but for notes, which go to the step. `checkpoints` may be null; a recipe there must have the
/// step's edits. `add_writing` is null unless the model writes text.
FitResult fit(TrainStep& step, Examples examples, std::optional<Examples> validation, Checkpoints* checkpoints,
              const FitCallbacks& callbacks, const AddWriting* add_writing);

}  // namespace regio
