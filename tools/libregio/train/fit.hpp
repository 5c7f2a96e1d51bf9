// The loop over epochs: order, validation, early stopping and checkpoints.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// Gives the objective that suits the labels of these examples.
using ObjectiveFor = std::function<Objective&(const Examples&)>;

/// As Trainer::fit, but for notes, which go to the step. Without `held_out`, the options may split some off.
FitResult fit(TrainStep& step, const ObjectiveFor& objective_for, Examples examples, std::optional<Examples> held_out,
              const FitCallbacks& callbacks);

/// What a fit on these examples takes beside its steps.
Workload workload_of_fit(const Examples& examples, const TrainOptions& options, bool validates);

}  // namespace regio
