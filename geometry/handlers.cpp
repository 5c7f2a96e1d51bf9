#include "geometry/handlers.hpp"

#include <set>

#include "core/text.hpp"
#include "geometry/rule_table.hpp"

namespace regio {

Handlers::Handlers(const Network& network, const CustomRules& custom) : network_(network), custom_(custom) {
  for (const Function& function : network.functions) functions_.emplace(function.name, &function);
}

Handler Handlers::find(const Node& node, const Opsets& opsets) const {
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
  handler.rule = node.domain.empty() ? find_rule(node.op) : nullptr;
  if (!node.domain.empty()) {
    handler.refusal = text(
        "operator {} of domain \"{}\" is not supported. Export the model with standard operators, or register a "
        "rule for it",
        node.op, node.domain);
  } else if (handler.opset < kOldestOpset || handler.opset > kNewestOpset) {
    handler.refusal = text("opset {} is not supported. Export or convert the model to one from {} to {}", handler.opset,
                           kOldestOpset, kNewestOpset);
  } else if (handler.rule == nullptr) {
    handler.refusal =
        text("operator {} is not supported. Export the model without it, or register a rule for it", node.op);
  } else if (handler.rule->function == nullptr) {
    handler.refusal = text("operator {} was left out of this build. Add it to REGIO_OPERATORS", node.op);
  }
  return handler;
}

int64_t Handlers::version_of(const std::string& domain, const Opsets& opsets) const {
  for (const Opsets* list : {&opsets, &network_.opsets}) {
    if (const auto found = list->find(domain); found != list->end()) return found->second;
  }
  return 0;
}

std::vector<std::string> unsupported_nodes(const Network& network, const CustomRules& custom) {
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
    for (const Node& node : (function != nullptr ? function->body : network.graph).nodes) {
      visit_nested(node, check);
    }
  }
  for (const auto& [refusal, finding] : findings) {
    lines[finding.line] += text("{}: {}", finding.others > 0 ? text(" and {} more", finding.others) : "", refusal);
  }
  return lines;
}

}  // namespace regio
