// The gradient of a large table is zero but for the few rows that a batch looks up.
#pragma once

#include "geometry/builder/builder.hpp"

namespace regio {

bool scatters_few_rows(Value gradient);
/// The same, where the build has tables at all.
inline bool is_of_few_rows(Value gradient) { return kBuildsGeneration && scatters_few_rows(gradient); }
/// The rows of such a gradient that were looked up, each once, among a few rows of zeros.
Value looked_up_rows(Value gradient);
/// Such a gradient, computed again at this point of the program.
Value scattered_again(Value gradient);

}  // namespace regio
