// Giving a detector other classes. The exported nodes and their constants stay as they are.
#pragma once

#include "tools/libregio/edit/head/head_edit.hpp"

namespace regio {

/// Adds a convolution on each grid, with a row for each of `edit.classes`. Its weights start at zero, and its result
/// adds to the logit of the old class that `edit.order` names for that row: its number plus 1, or 0 for none. So an
/// old class whose row does not train keeps its scores exactly.
///
/// With `edit.features` above 0, the layers that serve the classes alone are copied too, so that much can train while
/// nothing that the old classes read changes. `old_values` gives the copies their weights.
EditedHead add_class_branch(TunedNetwork& tuned, const HeadEdit& edit, const ConstantOf& old_values);

}  // namespace regio
