// The running statistics that train mode updates.
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Their names. Exporters store equal tensors once, so a statistic that is also read as something else, or through
/// another node, first gets a tensor of its own.
Names separate_statistics(TunedNetwork& tuned);

}  // namespace regio
