// The network that a recipe trains. Nothing is decided here.
#pragma once

#include "tools/libregio/edit/head/class_record.hpp"
#include "tools/libregio/edit/head/head.hpp"
#include "tools/libregio/edit/head/head_edit.hpp"
#include "tools/libregio/edit/ready_network.hpp"
#include "tools/libregio/recipe/recipe.hpp"

namespace regio {

/// A model with a recipe's edits. It never changes.
struct Tuning {
  std::shared_ptr<const ReadyNetwork> network;
  Names statistics;                ///< Those that train mode updates.
  std::optional<LinearHead> head;  ///< Where the head is of this kind.
  Names head_weights;              ///< Those of that head, or of a new one of any kind.
  /// Set where the recipe has scalings, which change the model's results at once: the same network without them.
  std::shared_ptr<const ReadyNetwork> unscaled;
};

/// `backend` is forked where a constant has to be computed.
Tuning tune(const std::shared_ptr<const ReadyNetwork>& base, const Recipe& recipe, const Backend& backend);

/// The first of those edits, on `tuned`, a copy of the session's network. The recipe must have one.
EditedHead tune_head(Session& session, const Recipe& recipe, TunedNetwork& tuned);

/// Whether a weight trains that is not of the head, so that a record of the head's features goes stale.
bool changes_features(const Edits& edits, const std::optional<LinearHead>& head);

}  // namespace regio
