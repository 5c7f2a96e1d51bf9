// One name space and one place for weights, wherever a file keeps them.
#pragma once

#include "core/ir/graph.hpp"

namespace regio {

/// How the names of a network's subgraphs differ from those in its file.
struct Renames {
  using Map = std::map<std::string, std::string>;
  std::map<const char*, Map> from_file;  ///< For each subgraph, by the start of its message.
  Map to_file;
};

/// Where the message of each subgraph starts.
using GraphStarts = std::map<const Graph*, const char*>;

/// Makes every name of `graph` and its subgraphs unique, by adding "#2" and so on to those that a subgraph reuses.
/// Then moves each tensor that could be a weight, from a Constant node or a subgraph, to the graph's initializers.
Renames flatten_names(Graph& graph, const GraphStarts& starts);

}  // namespace regio
