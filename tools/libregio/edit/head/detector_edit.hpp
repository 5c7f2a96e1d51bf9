// Giving a detector other classes. The exported nodes and their constants stay as they are.
#pragma once

#include "tools/libregio/edit/head/head_edit.hpp"

namespace regio {

/// What HeadEdit::features says of a detector.
enum class BranchDepth : uint8_t {
  LastLayer,  ///< The layers before it are the model's own.
  /// So that much can train while the model's own weights stay, the layers that serve the classes alone are copied too.
  /// Copies of those that serve the boxes give these a correction.
  Copies,
  /// Likewise, but a box is corrected only where a new class is likely and no old one is.
  CopiesBesideOld,
};

/// Adds a convolution on each grid, with a row for each of `edit.classes`. Its weights start at zero, and its result
/// adds to the logit of the old class that `edit.order` names for that row: its number plus 1, or 0 for none. So an
/// old class whose row does not train keeps its scores exactly. `old_values` gives any copies their weights.
EditedHead add_class_branch(TunedNetwork& tuned, const HeadEdit& edit, const ConstantOf& old_values);

}  // namespace regio
