#include "tools/libregio/session/shared_network.hpp"

#include <algorithm>

#include "core/one_line.hpp"
#include "core/text.hpp"

namespace regio {

SharedNetwork::SharedNetwork(std::shared_ptr<const Network> network, std::shared_ptr<const OnnxSource> source,
                             const Limits& limits, CustomRules custom_rules)
    : network_(std::move(network)),
      batch_layout_(declared_batch_layout(graph())),
      source_(std::move(source)),
      limits_(limits),
      custom_rules_(std::move(custom_rules)) {}

void SharedNetwork::release_pages(const Tensor& tensor) const {
  if (network().release_pages) network().release_pages(tensor);
}

void SharedNetwork::require_supported() const {
  const std::vector<std::string> outputs = output_names(graph());
  std::string lines;
  for (const std::string& line : unsupported_nodes(network(), outputs, custom_rules_)) lines += "\n  " + one_line(line);
  const auto is_computable = [&](const std::string& name) {
    return unsupported_nodes(network(), {name}, custom_rules_).empty();
  };
  if (lines.empty() || std::ranges::any_of(outputs, is_computable)) return;
  throw_error(ErrorKind::Unsupported, "the model cannot be run:" + lines);
}

}  // namespace regio
