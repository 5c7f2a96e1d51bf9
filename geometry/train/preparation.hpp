// From a model and the options to the network that trains: its head, its adapters and its trainable weights.
#pragma once

#include "geometry/train/classes.hpp"
#include "geometry/train/head.hpp"
#include "geometry/train/session.hpp"
#include "geometry/train/trainables.hpp"

namespace regio {

struct Preparation {
  std::shared_ptr<const ReadyNetwork> network;
  OutputEnd end;
  ClassNames classes;
  FreshWeights fresh;
  TrainableChoice choice;
  std::vector<std::string> notes;
};

/// `data` may be null. `backend` is forked where a shape or a constant has to be computed.
Preparation prepare_network(const std::shared_ptr<const ReadyNetwork>& base, const TrainOptions& options, Dataset* data,
                            const Backend& backend);

}  // namespace regio
