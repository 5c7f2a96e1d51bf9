#include "geometry/rules/handlers.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/text.hpp"
#include "geometry/rules/rule_table.hpp"

namespace regio {

Handlers::Handlers(const Network& network, const CustomRules& custom) : network_(network), custom_(custom) {
  for (const Function& function : network.functions) functions_.emplace(function.name, &function);
}

Handler Handlers::find(const Node& node, const Opsets& opsets) const {
  Handler handler = find_operator(node, opsets);
  if (handler.custom != nullptr || !handler.refusal.empty()) return handler;
  for (const auto& [name, value] : node.attributes) {
    if (name.starts_with("__")) continue;  // ONNX leaves these to tools, for their own notes
    if (handler.function != nullptr ? handler.function->defaults.contains(name)
                                    : handler.rule->takes(name, value, handler.opset)) {
      continue;
    }
    handler.refusal = text("attribute {} is unknown, or not supported with this value. Export without it", name);
    break;
  }
  return handler;
}

Handler Handlers::find_operator(const Node& node, const Opsets& opsets) const {
  Handler handler{.opset = version_of(node.domain, opsets)};
  if (const auto found = custom_.find({node.domain, node.op}); found != custom_.end()) {
    handler.custom = &found->second;
    return handler;
  }
  for (auto [entry, end] = functions_.equal_range(node.op); entry != end; ++entry) {
    if (entry->second->domain != node.domain || entry->second->overload != node.overload) continue;
    handler.function = entry->second;
    return handler;
  }
  handler.rule = find_rule(node.domain, node.op);
  if (kIsReduced && handler.rule == nullptr) {
    handler.refusal = text("operator {} is not in this reduced build. Add it to REGIO_OPERATORS", node.op);
  } else if (handler.rule == nullptr && !node.domain.empty()) {
    handler.refusal = text(
        "operator {} of domain \"{}\" is not supported. Export the model with standard operators, or define it by "
        "an ONNX function or a rule",
        node.op, node.domain);
  } else if (node.domain.empty() && (handler.opset < kOldestOpset || handler.opset > kNewestOpset)) {
    handler.refusal = text("opset {} is not supported. Export or convert the model to one from {} to {}", handler.opset,
                           kOldestOpset, kNewestOpset);
  } else if (handler.rule == nullptr) {
    handler.refusal =
        text("operator {} is not supported. Export the model without it, or register a rule for it", node.op);
  }
  return handler;
}

int64_t Handlers::version_of(const std::string& domain, const Opsets& opsets) const {
  for (const Opsets* list : {&opsets, &network_.opsets}) {
    if (const auto found = list->find(domain); found != list->end()) return found->second;
  }
  return 0;
}

std::vector<std::string> output_names(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) names.push_back(port.name);
  return names;
}

std::vector<const Node*> needed_nodes(const Graph& graph, const std::vector<std::string>& wanted,
                                      const Bindings& given) {
  std::unordered_set<std::string_view> needed(wanted.begin(), wanted.end());
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name) && !given.contains(name);
  };
  const auto need_reads = [&](const Node& node) {
    needed.insert(node.inputs.begin(), node.inputs.end());
    for (const Graph* subgraph : subgraphs_of(node)) {
      for (const Port& output : subgraph->outputs) needed.insert(output.name);
    }
  };
  std::vector<const Node*> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    nodes.push_back(&*node);
    visit_nested(*node, need_reads);
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

std::vector<std::string> unsupported_nodes(const Network& network, const std::vector<std::string>& wanted,
                                           const CustomRules& custom) {
  struct Finding {
    size_t line;
    int64_t others;
  };
  const Handlers handlers(network, custom);
  std::vector<std::string> lines;
  std::map<std::string, Finding> findings;
  std::vector<const Function*> called{nullptr};  // null stands for the main graph
  std::set<const Function*> seen;
  for (size_t next = 0; next < called.size(); ++next) {
    const Function* function = called[next];
    const auto check = [&](const Node& node) {
      const Handler handler = handlers.find(node, function != nullptr ? function->opsets : network.opsets);
      if (handler.function != nullptr && seen.insert(handler.function).second) called.push_back(handler.function);
      if (handler.refusal.empty()) return;
      if (++findings.try_emplace(handler.refusal, Finding{lines.size(), -1}).first->second.others == 0) {
        lines.push_back(node_label(node));
      }
    };
    const std::vector<const Node*> nodes = function != nullptr
                                               ? needed_nodes(function->body, output_names(function->body))
                                               : needed_nodes(network.graph, wanted);
    for (const Node* node : nodes) visit_nested(*node, check);
  }
  for (const auto& [refusal, finding] : findings) {
    lines[finding.line] += text("{}: {}", finding.others > 0 ? text(" and {} more", finding.others) : "", refusal);
  }
  return lines;
}

}  // namespace regio
