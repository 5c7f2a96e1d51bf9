// Whether two sets of examples were prepared alike.
#pragma once

#include "regio/dataset.hpp"

namespace regio {

/// Throws if `data`, which a message calls `what`, states another preparation of the inputs than the `training` data's
/// metadata does. A model would then be judged, or tuned, on other inputs than its file asks for.
void require_like_preparation(const Metadata& training, const Dataset& data, const char* what);
/// Throws if `data` departs from how `model` records its inputs because it was opened for another model.
void require_opened_for(const Model& model, const Dataset& data);

}  // namespace regio
