// The form in which a model with an encoder generates.
#pragma once

#include "tools/libregio/edit/ready_network.hpp"
#include "tools/libregio/generate/decoder.hpp"

namespace regio {

/// Its decoder is the one with a past, if the model has that.
DecodingNetwork decoding_network(const ReadyNetwork& model);

}  // namespace regio
