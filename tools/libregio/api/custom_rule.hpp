#pragma once

#include "geometry/rules/lower.hpp"
#include "regio/custom.hpp"

namespace regio {

/// Lowers a node by a caller's rule. The handles that the rule saw are void afterwards.
Values lower_custom(const custom::Rule& rule, Rule& node);

}  // namespace regio
