// The options that state a loss other than one kind over the labels.
#pragma once

#include "regio/train_options.hpp"

namespace regio {

struct LossTerm {
  std::string output;  ///< Empty for the one that labels are for by default.
  std::string labels = "labels";
  Loss kind = Loss::Auto;
  double weight = 1;
};

/// LossOptions::terms, read.
std::vector<LossTerm> loss_terms(const LossOptions& options);
/// Whether the options state terms, a file, a rule or an output to minimise.
bool has_own_loss(const LossOptions& options);
/// Throws on options that contradict each other.
void check_loss_options(const LossOptions& options);

}  // namespace regio
