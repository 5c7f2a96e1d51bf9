#include <algorithm>

#include "core/os/directory.hpp"
#include "core/parts.hpp"
#include "regio/files.hpp"
#include "schema/json.hpp"
#include "schema/safetensors.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/edit/lora/peft.hpp"
#include "tools/libregio/edit/lora/peft_modules.hpp"

namespace regio {
namespace {

using ChangedWeights = std::map<std::string, PendingTensor>;

/// A module's adapter is those of its parts side by side, so its rank is the sum of theirs.
struct AdaptedModule {
  std::vector<PeftModule::Piece> parts;  ///< Their sites are among the network's adapters.
  int64_t outputs = 0;
  int64_t rank = 0;
};
using AdaptedModules = std::map<std::string, AdaptedModule>;

[[noreturn]] void refuse_for_peft(const LoraSite& site, const std::string& reason) {
  fail(ErrorKind::Unsupported,
       "PEFT's format cannot hold the adapter of weight \"{}\": {}. Leave it out by Lora::pattern, or save the adapter "
       "in regio's format",
       site.weight.name, reason);
}

AdaptedModules adapted_modules(const TunedNetwork& tuned, const ChangedWeights& weights) {
  const GraphIndex index(tuned.network.graph);
  const std::vector<LoraSite> sites = lora_sites(tuned.network.graph);
  const std::vector<std::string> families = possible_families(tuned.network, sites);
  if (families.size() > 1) {
    fail("PEFT's names for the modules depend on the model's type; keep genai_config.json beside the model");
  }
  std::map<std::pair<std::string, size_t>, const LoraSite*> adapters;
  for (const LoraSite& site : tuned.adapters) adapters[{site.node, site.slot}] = &site;
  AdaptedModules adapted;
  for (const auto& [path, module] : peft_modules(index, sites, families[0])) {
    std::map<int64_t, const LoraSite*> first_call;  // by the module's row
    for (PeftModule::Piece piece : module.pieces) {
      const LoraSite* site = piece.site = adapters[{piece.site->node, piece.site->slot}];
      if (site != nullptr && !module.problem.empty()) refuse_for_peft(*site, module.problem);
      const auto [first, is_first] = first_call.emplace(piece.module_row, site);
      if (site != first->second && (site == nullptr || first->second == nullptr || site->name != first->second->name))
        refuse_for_peft(site != nullptr ? *site : *first->second, "the calls of its module have different adapters");
      if (site == nullptr || !is_first) continue;
      AdaptedModule& target = adapted[path];
      target.parts.push_back(piece);
      target.outputs = module.outputs;
      target.rank += weights.at(site->down()).shape[0];
    }
  }
  return adapted;
}

/// The module's adapter at this rank and scale.
Adapter joined_adapter(const AdaptedModule& module, const ChangedWeights& weights, int64_t rank, double scale) {
  const int64_t inputs = module.parts[0].site->inputs;
  Adapter joined{Tensor(DType::Float64, {rank, inputs}), Tensor(DType::Float64, {module.outputs, rank}), scale};
  int64_t first_rank = 0;
  for (const auto& [site, site_row, module_row, rows] : module.parts) {
    const Adapter part = adapter_at(*site, weights.at(site->down()).fetch(), weights.at(site->up()).fetch());
    const int64_t ranks = part.down.shape()[0];
    std::ranges::copy(part.down.to_vector<double>(), joined.down.values<double>().begin() + first_rank * inputs);
    const std::vector<double> up = part.up.rows(site_row, site_row + rows).to_vector<double>();
    const std::span<double> target = joined.up.values<double>().subspan(module_row * rank + first_rank);
    const double factor = part.scale == scale ? 1 : part.scale / scale;
    for (int64_t k = 0; k < rows * ranks; ++k) target[k / ranks * rank + k % ranks] = up[k] * factor;
    first_rank += ranks;
  }
  return joined;
}

/// The one scale that the folder states.
double peft_scale(const TunedNetwork& tuned) { return std::ranges::max(tuned.adapters, {}, &LoraSite::scale).scale; }

/// PEFT takes each name of a list for an ending. Where that would add a namesake, a regular expression names them.
std::string target_modules(const Names& paths, const Names& scopes) {
  Names modules = scopes;  // and those that hold them
  for (std::string scope : scopes) {
    while (scope.find('.') != std::string::npos) modules.insert(scope.erase(scope.rfind('.')));
  }
  const bool has_namesake = std::ranges::any_of(modules, [&](const std::string& scope) {
    for (size_t dot = scope.find('.'); dot != std::string::npos; dot = scope.find('.', dot + 1)) {
      if (paths.contains(scope.substr(dot + 1))) return !paths.contains(scope);
    }
    return false;
  });
  std::string list;
  for (const std::string& path : paths) {
    if (!list.empty()) list += has_namesake ? "|" : ", ";
    list += has_namesake ? path : json_quoted(path);
  }
  return has_namesake ? json_quoted(list) : "[" + list + "]";
}

}  // namespace

PendingTensors peft_tensors(const TunedNetwork& tuned, const ChangedWeights& weights) {
  require_built<kPeftPart>();
  Names matrices;
  for (const LoraSite& site : tuned.adapters) matrices.insert({site.down(), site.up()});
  if (matrices.empty() || weights.size() != matrices.size()) {
    fail("PEFT's format holds LoRA adapters alone, but other weights have changed; save the adapter in regio's format");
  }
  const AdaptedModules modules = adapted_modules(tuned, weights);
  // Not all readers of the format know a rank for each module, so zeros fill all up to the largest.
  int64_t rank = 0;
  for (const auto& [path, module] : modules) rank = std::max(rank, module.rank);
  const double scale = peft_scale(tuned);
  const auto shared_weights = std::make_shared<const ChangedWeights>(weights);
  PendingTensors tensors;
  for (const auto& entry : modules) {
    const LoraSite& site = *entry.second.parts[0].site;
    Shape down_shape = site.convolves() ? site.weight.shape : Shape{rank, site.inputs};
    down_shape[0] = rank;
    Shape up_shape(down_shape.size(), 1);
    up_shape[0] = entry.second.outputs;
    up_shape[1] = rank;
    const auto adapter = [=] { return joined_adapter(entry.second, *shared_weights, rank, scale); };
    const std::string stem = kPeftPrefix + entry.first;
    const DType type = weights.at(site.down()).type;
    tensors.push_back({stem + kPeftDown, type, down_shape, [=] { return adapter().down.reshaped(down_shape); }});
    tensors.push_back({stem + kPeftUp, type, up_shape, [=] { return adapter().up.reshaped(up_shape); }});
  }
  return tensors;
}

void write_peft_folder(const TunedNetwork& tuned, const ChangedWeights& weights, const std::string& folder) {
  require_built<kPeftPart>();
  const PendingTensors tensors = peft_tensors(tuned, weights);
  const int64_t rank = tensors[0].shape[0];
  Names paths;
  for (const auto& [path, module] : adapted_modules(tuned, weights)) paths.insert(path);
  create_directories(folder, "the adapter's folder");
  OutputFile config(folder + kPeftConfig);
  config.write(text(R"({{"peft_type": "LORA", "r": {}, "lora_alpha": {}, "bias": "none", "target_modules": {}}})", rank,
                    peft_scale(tuned) * static_cast<double>(rank),
                    target_modules(paths, scopes_in(GraphIndex(tuned.network.graph)))));
  write_safetensors(folder + kPeftTensors, tensors, {{"format", "pt"}});
  config.commit();
}

}  // namespace regio
