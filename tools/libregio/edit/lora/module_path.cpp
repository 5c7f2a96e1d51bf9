#include "tools/libregio/edit/lora/module_path.hpp"

#include <algorithm>

namespace regio {
namespace {

/// Whether `path` is `scope` with more modules before or between its own. A node's name lacks those that were not
/// called, such as a ModuleDict.
bool completes(const std::string& path, const std::string& scope) {
  const auto last_of = [](const std::string& modules) { return modules.substr(modules.rfind('.') + 1); };
  const std::string whole = "." + path + ".";
  size_t at = 0;
  for (size_t start = 0, end = 0; start < scope.size(); start = end + 1, ++at) {
    end = std::min(scope.find('.', start), scope.size());
    at = whole.find("." + scope.substr(start, end - start) + ".", at);
    if (at == std::string::npos) return false;
  }
  return !scope.empty() && last_of(path) == last_of(scope);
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
    const auto owner = std::ranges::find_if(owners, [&](const std::string& path) { return completes(path, called); });
    if (owner != owners.end()) return *owner;
  }
  return "";
}

std::string without_call_number(const std::string& path) {
  const size_t mark = path.find_last_not_of("0123456789");
  return mark != std::string::npos && path[mark] == '_' && mark + 1 < path.size() ? path.substr(0, mark) : path;
}

}  // namespace regio
