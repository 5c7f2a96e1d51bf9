// Attention that leaves out what its mask hides, whether an operator states it or a file spells it out.
#pragma once

#include "geometry/rules/rule.hpp"

namespace regio::rules {

/// As `matmul`. If `weights` are a softmax of masked scores, only the keys that their queries can see are computed.
Value matmul_over_visible_keys(const Rule& r, Value weights, Value values);

}  // namespace regio::rules
