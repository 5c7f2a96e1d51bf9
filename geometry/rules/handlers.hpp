// Which rule or function lowers a node, or why none does.
#pragma once

#include <unordered_map>

#include "core/ir/graph.hpp"
#include "geometry/builder/builder.hpp"

namespace regio {

class Rule;
struct RuleInfo;

/// Values by their names in the graph.
using Bindings = std::unordered_map<std::string, Value>;

/// The caller's rules by domain and operator. They come before the model's functions and the built-in rules.
using CustomRules = std::map<std::pair<std::string, std::string>, std::function<Values(Rule&)>>;

/// What lowers a node: one of the first three, unless there is a refusal.
struct Handler {
  const CustomRules::mapped_type* custom = nullptr;
  const Function* function = nullptr;
  const RuleInfo* rule = nullptr;
  int64_t opset = 0;
  std::string refusal;
};

class Handlers {
 public:
  Handlers(const Network& network, const CustomRules& custom);

  Handler find(const Node& node, const Opsets& opsets) const;

 private:
  Handler find_operator(const Node& node, const Opsets& opsets) const;
  int64_t version_of(const std::string& domain, const Opsets& opsets) const;

  const Network& network_;
  const CustomRules& custom_;
  std::unordered_multimap<std::string_view, const Function*> functions_;
};

std::vector<std::string> output_names(const Graph& graph);
/// The nodes, in order, that the values named `wanted` depend on, short of those that are `given`.
std::vector<const Node*> needed_nodes(const Graph& graph, const std::vector<std::string>& wanted,
                                      const Bindings& given = {});

/// One line for each operator, attribute or opset that no rule covers, among the nodes that the values named `wanted`
/// depend on, with their subgraphs and functions. It needs no shapes.
std::vector<std::string> unsupported_nodes(const Network& network, const std::vector<std::string>& wanted,
                                           const CustomRules& custom = {});

}  // namespace regio
