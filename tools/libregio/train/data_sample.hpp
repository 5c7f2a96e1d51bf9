// Measuring some of a fit's examples, for the decision on scaling.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// What a first fit on these examples should scale. The step has not trained, and hears the note.
std::vector<Scaling> scalings_for(const Request& request, TrainStep& step, const Examples& examples,
                                  const CancelCheck& cancelled);

/// As the step would evaluate, but on this network with its stored weights.
Evaluation evaluate_stored(const std::shared_ptr<const ReadyNetwork>& network, TrainStep& step,
                           const Objective& objective, const Examples& examples, const CancelCheck& cancelled);

}  // namespace regio
