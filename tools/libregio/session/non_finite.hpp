// Finding where a NaN or an infinity comes from.
#pragma once

#include "tools/libregio/session/session.hpp"

namespace regio {

/// Follows the first of `define`'s results that is not finite back to where that began, and gives such as
/// ` (first at node "div" (Div))`. Empty if all are finite, or if the memory budget leaves no room to look.
std::string place_not_finite(Session& session, const Tensors& feeds, const Session::Define& define);

}  // namespace regio
