#pragma once

#include "core/parts.hpp"

namespace regio {

/// The fast paths of layers that common networks lack. Without them, those layers run on the general ones.
inline constexpr Part kUncommonPart{"uncommon"};

}  // namespace regio
