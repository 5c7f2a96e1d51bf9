// Steps that copy rows out of a table, as an embedding does.
#pragma once

#include "core/ir/plan.hpp"

namespace regio {

/// The one region of a raster that fills its target with runs of its source, each moved as a whole; or null.
const Region* row_lookup_of(const RasterStep& step, const Plan& plan);

/// Likewise, for a step that reads a large constant before any variable is written. Where weights are spared, it asks
/// RunHooks::cancelled after each row, so that only the pages of one row need be resident.
const Region* paged_lookup_of(const Plan& plan, size_t step);

}  // namespace regio
