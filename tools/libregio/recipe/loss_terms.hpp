// The options that state a loss other than one kind over the labels.
#pragma once

#include "tools/libregio/recipe/recipe.hpp"

namespace regio {

/// LossOptions::terms, read. What they leave open stays empty.
std::vector<LossTerm> loss_terms(const LossOptions& options);
/// Whether the options state terms, a file, a rule or an output to minimise.
bool has_own_loss(const LossOptions& options);
/// Throws on options that contradict each other.
void check_loss_options(const LossOptions& options);
/// Throws unless the term has no class weights, or one for each of so many classes.
void check_class_weights(const LossTerm& term, int64_t classes);

}  // namespace regio
