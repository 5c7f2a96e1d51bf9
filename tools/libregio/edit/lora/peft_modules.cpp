#include "tools/libregio/edit/lora/peft_modules.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/edit/lora/module_path.hpp"

namespace regio {
namespace {

constexpr const char* kFamilyKey = "regio.model_type";
/// These have the builder's projections, each as a module, and call the attention "self_attn".
constexpr std::string_view kLikeLlama[] = {"llama",   "ernie4_5", "gemma", "gemma2", "gemma3_text", "granite",
                                           "mistral", "olmo",     "qwen2", "qwen3",  "smollm3"};

struct Renaming {
  std::string_view family;
  std::string_view projection;
  std::string_view module;
};
/// Where other families differ. The projections of one module are in the order of its rows.
constexpr Renaming kRenamings[] = {
    {"lfm2", "self_attn.o_proj", "self_attn.out_proj"}, {"lfm2", "mlp.gate_proj", "feed_forward.w1"},
    {"lfm2", "mlp.down_proj", "feed_forward.w2"},       {"lfm2", "mlp.up_proj", "feed_forward.w3"},
    {"phi", "self_attn.o_proj", "self_attn.dense"},     {"phi3", "self_attn.q_proj", "self_attn.qkv_proj"},
    {"phi3", "self_attn.k_proj", "self_attn.qkv_proj"}, {"phi3", "self_attn.v_proj", "self_attn.qkv_proj"},
    {"phi3", "mlp.gate_proj", "mlp.gate_up_proj"},      {"phi3", "mlp.up_proj", "mlp.gate_up_proj"},
};

/// How many of a joined projection's outputs are keys, by the node that parts them. 0 if there is none.
int64_t key_rows(const GraphIndex& index, const LoraSite& site) {
  for (const Node* node = index.producer(site.result); !node->outputs.empty();) {
    const Tensor* sizes = node->op == "Split" ? index.stored_behind(input_of(*node, 1)) : nullptr;
    if (sizes != nullptr && sizes->size() == 3) return sizes->to_vector<int64_t>()[1];
    if (node->attributes.contains("num_heads")) {
      const int64_t heads = std::clamp<int64_t>(int_attribute(*node, "num_heads", 1), 1, site.outputs);
      const int64_t key_heads = std::clamp<int64_t>(int_attribute(*node, "kv_num_heads", heads), 1, site.outputs);
      return site.outputs / (heads + 2 * key_heads) * key_heads;
    }
    if (index.readers(node->outputs[0]).size() != 1) break;
    node = index.readers(node->outputs[0])[0];
  }
  return 0;
}

/// The projections in a layer of the builder, by Llama's paths, each with its number of rows.
std::vector<std::pair<std::string, int64_t>> projections_in(const GraphIndex& index, const LoraSite& site) {
  std::string path = site.module;
  if (const size_t attention = path.find(".attn."); attention != std::string::npos) path.insert(attention + 1, "self_");
  const std::string parent = path.substr(0, path.rfind('.') + 1);
  if (path == parent + "gate_up_proj" && site.outputs % 2 == 0)
    return {{parent + "gate_proj", site.outputs / 2}, {parent + "up_proj", site.outputs / 2}};
  if (path != parent + "qkv_proj") return {{path, site.outputs}};
  const int64_t keys = key_rows(index, site);
  if (keys <= 0 || keys > (site.outputs - 1) / 2) return {{"", site.outputs}};
  return {{parent + "q_proj", site.outputs - 2 * keys}, {parent + "k_proj", keys}, {parent + "v_proj", keys}};
}

/// Moves the projections that the family names otherwise to the end of their modules.
void rename_projections(PeftModules& modules, const std::string& family) {
  for (const Renaming& renaming : kRenamings) {
    if (renaming.family != family) continue;
    for (auto entry = modules.begin(); entry != modules.end();) {
      const auto& [path, projection] = *entry;
      if (!path.ends_with(renaming.projection)) {
        ++entry;
        continue;
      }
      PeftModule& module = modules[path.substr(0, path.size() - renaming.projection.size()).append(renaming.module)];
      for (const PeftModule::Piece& piece : projection.pieces)
        module.pieces.emplace_back(piece).module_row = module.outputs;
      module.outputs += projection.outputs;
      if (module.problem.empty()) module.problem = projection.problem;
      entry = modules.erase(entry);
    }
  }
}

/// Exporters and optimisers scale a weight by the BatchNorm after it, and the file no longer holds that factor.
bool has_folded_normalisation(const Node& node, const LoraSite& site) {
  const std::string& weight = site.weight.name;
  // TorchScript's exporter and most optimisers rename the filters.
  if (weight.find("BnFusion") != std::string::npos) return true;
  if (site.convolves() && !weight.starts_with(site.module + ".weight")) return true;
  // The dynamo exporter keeps their name. Its node loses the module, gains a bias, and gives the BatchNorm's result.
  const bool is_rewritten = node.name.starts_with("node_") && node.module.empty();
  return site.plain != "MatMul" &&
         (site.node.starts_with("getitem") || (is_rewritten && has_operand(node, OperandRole::Bias)));
}

/// `first` is the module's first site.
std::string problem_at(const Node& node, const LoraSite& site, const LoraSite& first) {
  if (site.plain.empty()) return text("{} is no plain product or convolution", node_label(node));
  if (int_attribute(node, "group", 1) != 1) return "PEFT adapts a convolution with groups in another way";
  if (has_folded_normalisation(node, site)) {
    return "the exporter has folded a BatchNorm or another normalisation into the weight, so PEFT's adapter would have "
           "another scale (export without constant folding or optimisation to keep them apart)";
  }
  if (site.name != first.name || site.is_turned != first.is_turned) return "its module has several weights";
  return "";
}

/// Some paths are not what they seem, which only their neighbours show.
void mark_doubtful_paths(const GraphIndex& index, PeftModules& modules) {
  for (auto& [path, module] : modules) {
    const LoraSite& site = *module.pieces[0].site;
    // As in nn.MultiheadAttention, which also uses the weight of its out_proj without calling it.
    const auto parent = modules.find(path.substr(0, path.rfind('.')));
    if (parent != modules.end() && parent->first != path) {
      parent->second.problem = "it is a parameter of a larger module, and no Linear or convolution";
      if (scope_of(*index.producer(site.node)).empty()) module.problem = parent->second.problem;
    }
    const auto namesake = modules.find(without_call_number(path));
    if (namesake != modules.end() && namesake->first != path && stated_module(index, site).empty()) {
      module.problem = namesake->second.problem = text(
          "the file does not tell two modules called \"{}\" apart (an export with dynamo=True does)", namesake->first);
    }
  }
  if (modules.contains("")) modules[""].problem = "the file does not tell which module it is of";
}

}  // namespace

bool is_from_builder(const std::vector<LoraSite>& sites) {
  return std::ranges::any_of(
      sites, [](const LoraSite& site) { return site.weight.name.find(".MatMul.weight") != std::string::npos; });
}

std::vector<std::string> possible_families(const Network& network, const std::vector<LoraSite>& sites) {
  if (!is_from_builder(sites)) return {""};
  std::vector<std::string> families{"llama"};
  for (const Renaming& renaming : kRenamings) {
    if (renaming.family != families.back()) families.emplace_back(renaming.family);
  }
  const auto stated = network.metadata.find(kFamilyKey);
  if (stated == network.metadata.end()) return families;
  if (std::ranges::count(kLikeLlama, stated->second) > 0) return {"llama"};
  if (std::ranges::count(families, stated->second) > 0) return {stated->second};
  fail(ErrorKind::Unsupported,
       "ONNX Runtime GenAI's builder renames modules, and regio does not know PEFT's names for a model of type \"{}\"",
       stated->second);
}

PeftModules peft_modules(const GraphIndex& index, const std::vector<LoraSite>& sites, const std::string& family) {
  PeftModules modules;
  for (const LoraSite& site : sites) {
    int64_t row = 0;
    for (const auto& [path, rows] :
         family.empty() ? std::vector{std::pair(site.module, site.outputs)} : projections_in(index, site)) {
      PeftModule& module = modules[path];
      module.pieces.push_back({&site, row, 0, rows});
      module.outputs = rows;
      row += rows;
      if (module.problem.empty()) module.problem = problem_at(*index.producer(site.node), site, *module.pieces[0].site);
    }
  }
  mark_doubtful_paths(index, modules);
  rename_projections(modules, family);
  return modules;
}

Names scopes_in(const GraphIndex& index) {
  const Scopes scopes(index);
  Names paths;
  for (const Node* node : index.nodes()) paths.insert(scopes.of(*node));
  return paths;
}

}  // namespace regio
