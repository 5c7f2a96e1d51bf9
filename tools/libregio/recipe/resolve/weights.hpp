// Which weights train.
#pragma once

#include "tools/libregio/recipe/probe/weight_uses.hpp"
#include "tools/libregio/recipe/resolve.hpp"

namespace regio {

/// Fills in what the recipe trains and ties, and the reason for each weight. `network` has the recipe's other edits.
void choose_weights(const ReadyNetwork& network, const LoweredRoles& roles, const Trainables& asked,
                    Resolution& result);

}  // namespace regio
