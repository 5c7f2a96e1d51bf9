// The loop over epochs: order, validation, early stopping and checkpoints.
#pragma once

#include "geometry/train/training.hpp"

namespace regio {

/// As Trainer::fit.
FitResult fit(Training& training, Dataset& data, Dataset* validation, const FitCallbacks& callbacks);

}  // namespace regio
