// Which weights train.
#pragma once

#include "tools/libregio/recipe/probe/weight_uses.hpp"
#include "tools/libregio/recipe/tuning.hpp"

namespace regio {

/// Fills in the weights of `tuning`, and what follows from them. The graph has its adapters wired in.
/// Returns the weights that follow another, of which they are the transposed copy, with that other's name.
std::map<std::string, std::string> choose_trainables(const GraphIndex& index, const WeightUses& uses,
                                                     const Trainables& asked, const std::optional<Names>& resumed,
                                                     Tuning& tuning);

}  // namespace regio
