// Recognising the files that people mistake for a model.
#pragma once

#include <string>
#include <string_view>

namespace regio {

/// What these bytes are and how to get an ONNX model instead; empty when their format is unknown.
std::string explain_foreign_file(std::string_view bytes);

}  // namespace regio
