#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"
#include "tools/libregio/session/shared_network.hpp"

namespace regio {

/// A tuned network with its adapters and tied weights wired in.
class ReadyNetwork : public SharedNetwork {
 public:
  explicit ReadyNetwork(TunedNetwork tuned) : ReadyNetwork(std::make_shared<const TunedNetwork>(std::move(tuned))) {}

  const TunedNetwork& tuned() const { return *tuned_; }

 private:
  explicit ReadyNetwork(const std::shared_ptr<const TunedNetwork>& tuned);

  std::shared_ptr<const TunedNetwork> tuned_;
};

}  // namespace regio
