// Which rule or function lowers a node, or why none does.
#pragma once

#include <unordered_map>

#include "core/graph.hpp"
#include "geometry/builder/builder.hpp"

namespace regio {

class Rule;
struct RuleInfo;

/// The caller's rules by domain and operator. They come before the model's functions and the built-in rules.
using CustomRules = std::map<std::pair<std::string, std::string>, std::function<Values(Rule&)>>;

/// What lowers a node: one of the first three, or else nothing, for the reason given.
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
  int64_t version_of(const std::string& domain, const Opsets& opsets) const;

  const Network& network_;
  const CustomRules& custom_;
  std::unordered_multimap<std::string_view, const Function*> functions_;
};

/// One line for each operator or opset, anywhere in the model, that no rule covers. It needs no shapes.
std::vector<std::string> unsupported_nodes(const Network& network, const CustomRules& custom = {});

}  // namespace regio
