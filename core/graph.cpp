#include "core/graph.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace regio {

std::string node_label(const Node& node) {
  const auto named = std::ranges::find_if_not(node.outputs, &std::string::empty);
  return text("node \"{}\" ({})", node.name.empty() && named != node.outputs.end() ? *named : node.name, node.op);
}

}  // namespace regio
