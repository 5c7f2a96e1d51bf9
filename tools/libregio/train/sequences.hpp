// What sequences of differing lengths ask of training and evaluation.
#pragma once

#include "tools/libregio/train/examples.hpp"

namespace regio {

/// Whether padding would change the loss or the outputs of these examples.
bool padding_matters(Probe& probe, Session& session, const Objective& objective, const Examples& examples,
                     const CancelCheck& cancelled);

/// Throws, naming the example, where the model gives too few frames to spell its labels by CTC.
void require_enough_frames(const Session& session, const LossRecipe& loss, const Examples& examples,
                           const CancelCheck& cancelled);

}  // namespace regio
