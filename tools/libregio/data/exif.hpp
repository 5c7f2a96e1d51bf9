// The one tag of EXIF data that matters to pixels.
#pragma once

#include <string_view>

namespace regio::data {

/// From 1, which is upright, to 8. `block` starts at its byte-order mark; one that is empty or damaged gives 1.
int exif_orientation(std::string_view block);

}  // namespace regio::data
