// Whether a model treats each example of a batch alone, so that the batch may be cut.
#pragma once

#include "tools/libregio/recipe/probe/axis_trace.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {

struct ExampleFlow {
  Mixing mixing;
  /// The fewest examples that run about as fast as any more do, and in less memory; 0 if no number is known to.
  int64_t efficient_rows = 0;
};

/// Lowers the model once, as far as `values`.
ExampleFlow example_flow(const Session& session, const Tensors& inputs, const std::vector<std::string>& values);

}  // namespace regio
