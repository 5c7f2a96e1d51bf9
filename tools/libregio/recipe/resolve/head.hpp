// What the classes of the data, or of the options, mean for the head.
#pragma once

#include "tools/libregio/recipe/probe/output_meaning.hpp"
#include "tools/libregio/recipe/tuning.hpp"

namespace regio {

/// The first example of the data, or else a stand-in.
Batch example_of(const Session& session, const TuningContext& context);

/// Edits the head of `tuned`, a copy of the session's network, where that is asked for or the data needs it. Fills in
/// the output, the classes and the new head of `tuning`.
void fit_head(Session& session, const TrainOptions& options, const TuningContext& context, TunedNetwork& tuned,
              Tuning& tuning);

}  // namespace regio
