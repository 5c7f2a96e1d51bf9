// Which weights train.
#pragma once

#include "tools/libregio/recipe/probe/weight_uses.hpp"
#include "tools/libregio/recipe/resolve.hpp"

namespace regio {

/// Fills in what the recipe trains and ties, and the reason for each weight. `network` has the recipe's other edits.
/// With `spares_tables`, tables of embeddings train only if they are named: they hold up to four fifths of an encoder,
/// and pairs gain next to nothing from them.
void choose_weights(const ReadyNetwork& network, const LoweredRoles& roles, const Trainables& asked, bool spares_tables,
                    Resolution& result);

}  // namespace regio
