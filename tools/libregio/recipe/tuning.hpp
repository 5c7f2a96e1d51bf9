// From a model and the options to the network that trains: its head, its adapters and its trainable weights.
#pragma once

#include "regio/inspect.hpp"
#include "tools/libregio/edit/ready_network.hpp"
#include "tools/libregio/recipe/kept_classes.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {

/// What was edited, and what trains. It never changes.
struct Tuning {
  std::shared_ptr<const ReadyNetwork> network;
  std::string output;  ///< The one that the labels are for.
  ClassNames classes;
  Names new_head;  ///< The weights that were made anew, or grown. They train, as do the next.
  Names adapters;
  Names statistics;                ///< Those that train mode updates.
  std::optional<LinearHead> head;  ///< Where the classes have names, and the head is of this kind.
  KeptClasses kept;
  std::vector<WeightChoice> weights;  ///< In the order of their names.
  /// Why nothing trains, or why a choice that was asked for is empty.
  std::optional<std::string> problem;
  /// Whether a pretrained layer before the last one changes whole, which calls for a small learning rate.
  bool changes_backbone = false;
  bool changes_features = false;       ///< Whether anything but that head trains.
  bool follows_first_release = false;  ///< See TuningContext::resumed_weights.
  std::vector<std::string> notes;
};

/// What tuning may know of the run.
struct TuningContext {
  Dataset* data = nullptr;  ///< For its class names, its metadata and the shapes of its first example.
  /// The weights of a checkpoint that release 0.1 wrote. The run goes on with these, though the defaults have changed.
  std::optional<Names> resumed_weights;
  CancelCheck cancelled;
};

/// The output that was asked for, or else the first that can hold scores: a classifier may give its label first.
std::string labelled_output(const Graph& graph, const std::string& asked);

/// `backend` is forked where a shape or a constant has to be computed.
Tuning tune(const std::shared_ptr<const ReadyNetwork>& base, const TrainOptions& options, const TuningContext& context,
            const Backend& backend);

}  // namespace regio
