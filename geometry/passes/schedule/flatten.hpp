// Accesses as offsets and strides. A value's buffer has the value's number.
#pragma once

#include "core/ir/plan.hpp"

namespace regio {

Strided flatten(const Program& program, const Access& access, const Loops& loops);

RasterStep raster_step(const Program& program, const Raster& raster);
/// Its loops are not merged yet, so that an epilogue can still be laid over them.
ReduceStep reduce_step(const Program& program, const Reduce& reduce);
HostStep host_step(const Program& program, const Host& host);

/// Merges neighbouring loops that every operand walks as one.
void merge_loops(ReduceStep& step);

}  // namespace regio
