#include "tools/libregio/edit/lora/module_path.hpp"

#include <algorithm>

namespace regio {
namespace {

/// If `path` is `scope` with more modules before or between its own: each start of `scope` with that of `path`, both
/// with a final dot. Otherwise none.
std::map<std::string, std::string> completions(const std::string& path, const std::string& scope) {
  const auto last_of = [](const std::string& modules) { return modules.substr(modules.rfind('.') + 1); };
  if (last_of(path) != last_of(scope)) return {};
  const std::string whole = "." + path + ".";
  std::map<std::string, std::string> starts;
  for (size_t start = 0, end = 0, at = 0; start < scope.size(); start = end + 1) {
    end = std::min(scope.find('.', start), scope.size());
    at = whole.find("." + scope.substr(start, end - start) + ".", at);
    if (at == std::string::npos) return {};
    at += end - start + 1;
    starts[scope.substr(0, end) + "."] = whole.substr(1, at);
  }
  return starts;
}

/// The module of a parameter such as "fc.weight", or "fc.weight_quantized".
std::string owner_of(const std::string& parameter, const char* kind) {
  const size_t end = parameter.rfind(kind);
  const bool is_last = end != std::string::npos && parameter.find('.', end + 1) == std::string::npos;
  return is_last ? parameter.substr(0, end) : "";
}

}  // namespace

std::string scope_of(const Node& node) {
  if (!node.module.empty() || !node.name.starts_with('/')) return node.module;
  // Names such as "/model/layers.0/mlp/up_proj/MatMul" and "/features/features.0/Conv".
  std::string path;
  std::string previous;
  for (size_t start = 1, end; (end = node.name.find('/', start)) != std::string::npos; start = end + 1) {
    const std::string part = node.name.substr(start, end - start);
    const bool repeats = !previous.empty() && part.starts_with(previous + ".");
    path += repeats ? part.substr(previous.size()) : (path.empty() ? "" : ".") + part;
    previous = part;
  }
  return path;
}

Scopes::Scopes(const GraphIndex& index) {
  for (const Node* node : index.nodes()) {
    if (!node->module.empty()) continue;
    for (const std::string& operand : node->inputs) {
      for (const char* kind : {".weight", ".bias"}) {
        for (const auto& [scope, path] : completions(owner_of(operand, kind), scope_of(*node))) {
          std::string& known = paths_.try_emplace(scope, path).first->second;
          if (known != path) known.clear();
        }
      }
    }
  }
}

std::string Scopes::of(const Node& node) const {
  std::string scope = scope_of(node);
  for (size_t end = scope.size(); end-- > 0;) {
    const auto known = scope[end] == '.' ? paths_.find(scope.substr(0, end + 1)) : paths_.end();
    if (known != paths_.end()) return known->second.empty() ? "" : known->second + scope.substr(end + 1);
  }
  return scope;
}

std::string stated_module(const GraphIndex& index, const Layer& layer) {
  const Node& node = *index.producer(layer.node);
  if (!node.module.empty()) return node.module;
  if (!node.name.starts_with('/')) return owner_of(layer.weight.name, ".weight");
  // A tied weight bears the name of another module, so a name counts only where it agrees with the node's.
  std::vector<std::string> owners{owner_of(layer.weight.name, ".weight")};
  for (const Node* reader : index.readers(layer.result)) {
    for (const std::string& operand : reader->inputs) owners.push_back(owner_of(operand, ".bias"));
  }
  const std::string scope = scope_of(node);
  for (const std::string& called : {scope, without_call_number(scope)}) {
    const auto owner =
        std::ranges::find_if(owners, [&](const std::string& path) { return !completions(path, called).empty(); });
    if (owner != owners.end()) return *owner;
  }
  return "";
}

std::string without_call_number(const std::string& path) {
  const size_t mark = path.find_last_not_of("0123456789");
  return mark != std::string::npos && path[mark] == '_' && mark + 1 < path.size() ? path.substr(0, mark) : path;
}

}  // namespace regio
