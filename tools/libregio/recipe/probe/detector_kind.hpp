// Tells the detectors that regio reads from those that it refuses.
#pragma once

#include "tools/libregio/edit/head/detector.hpp"

namespace regio {

/// Whether the model is a detector of any kind.
bool finds_boxes(const Network& network);
/// Throws for another kind, which it names.
Detector require_detector(const Network& network, const std::string& output);

}  // namespace regio
