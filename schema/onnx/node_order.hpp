// Putting a graph's nodes in an order in which they can run.
#pragma once

#include "core/ir/graph.hpp"

namespace regio {

/// A name that a graph reads but does not define.
struct OuterRead {
  std::string name;
  std::string reader;  ///< Such as `node "fc" (Gemm)`.
};
using OuterReads = std::vector<OuterRead>;

/// Sorts the nodes, and keeps an order that is valid already. `subgraph_reads` holds, by the position of a node, what
/// its subgraphs read from outside. Throws on a cycle and on a name that is defined twice.
OuterReads sort_nodes(Graph& graph, const std::map<size_t, OuterReads>& subgraph_reads);

}  // namespace regio
