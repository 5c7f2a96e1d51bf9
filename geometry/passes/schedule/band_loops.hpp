// Finding the loops of a step that number its bands.
#pragma once

#include "core/ir/plan.hpp"

namespace regio {

/// The sizes of the loops that a step's results vary along. Empty for a step that cannot run in bands.
std::span<const int64_t> result_loops(const Step& step);

/// The loops that lead from one of `count` equal parts of a buffer to the next, most significant first. A loop that
/// also moves within a part is split in two. Nothing if the step could not be run for one point of them at a time.
std::optional<Axes> band_loops_of(Step& step, BufferId buffer, int64_t size, int64_t count);

/// Whether band k of the step touches only part k of the buffer.
bool keeps_to_band(const Step& step, const Axes& loops, BufferId buffer, int64_t size);

}  // namespace regio
