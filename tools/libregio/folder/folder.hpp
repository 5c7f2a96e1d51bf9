// A model is its folder. This room turns what lies beside an ONNX file into `regio.*` metadata, which is all that the
// rest of the library reads, and which a tuned file records.
#pragma once

#include <functional>

#include "regio/model.hpp"
#include "tools/libregio/edit/graph/joining.hpp"

namespace regio {

/// Those of an encoder and a decoder, if `path` is a folder that holds such a model. Otherwise there are no networks.
ModelFiles joined_files_of(const std::string& path);
/// The ONNX file of a folder as the hub lays it out. Any other path stands for itself.
std::string model_file_of(const std::string& path);

/// Where the settings of an ONNX file may lie, the nearest first.
std::vector<std::string> folders_of(const std::string& file);

/// What the reader may ask about the graph.
struct GraphFacts {
  std::vector<std::string> outputs;
  std::function<bool(int64_t count)> scores_classes;  ///< Whether the scored output has so many.
  bool has_encoder = false;
};

/// Adds what the files in `folders` and the exporter's metadata say, unless `metadata` has a record of that already.
/// Gives the files that it read. A setting that regio lacks is noted, for its reader to refuse where it matters.
std::vector<std::string> read_folder(const std::vector<std::string>& folders, const GraphFacts& graph,
                                     Metadata& metadata);

}  // namespace regio
