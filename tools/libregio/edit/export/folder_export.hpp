// Writing a model of several files as the folder that it came from.
#pragma once

#include "schema/onnx/onnx_writer.hpp"
#include "tools/libregio/edit/graph/joining.hpp"

namespace regio {

/// Throws unless the folder can be written, and that replaces or hides nothing but a model that was saved there before.
void check_folder_destination(const Joining& joining, const std::string& path);
/// `edits` are those of the joined graph. Nothing changes at `path` until all files are whole.
/// An earlier model's settings go with it, and other files stay.
void write_folder(const Joining& joining, const OnnxEdits& edits, const std::string& path);

}  // namespace regio
