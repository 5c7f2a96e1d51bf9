#include "tools/libregio/edit/lora/peft.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/os/directory.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "regio/files.hpp"
#include "schema/file_bytes.hpp"
#include "schema/json.hpp"
#include "schema/safetensors.hpp"
#include "tools/libregio/edit/lora/lora.hpp"

namespace regio {
namespace {

constexpr const char* kPeftConfig = "/adapter_config.json";
constexpr const char* kPeftTensors = "/adapter_model.safetensors";
constexpr std::string_view kPeftPrefix = "base_model.model.";
constexpr std::string_view kPeftDown = ".lora_A.weight";
constexpr std::string_view kPeftUp = ".lora_B.weight";
constexpr std::string_view kFusedQkv = "qkv_proj";

/// A module of the original model, and the rows of a site's matrix that are its own.
struct PeftModule {
  std::string path;
  int64_t first_output = 0;
  int64_t outputs = 0;
};

/// ONNX Runtime GenAI's builder calls the attention "attn", and may join its three projections into one product.
std::vector<PeftModule> modules_of(const GraphIndex& index, const LoraSite& site) {
  std::string path = site.module;
  const size_t attention = path.find(".attn.");
  if (site.weight.name.find(".MatMul.weight") == std::string::npos || attention == std::string::npos) {
    return {{path, 0, site.outputs}};
  }
  path.insert(attention + 1, "self_");
  const Node* reader = index.producer(site.result);
  while (reader != nullptr && !reader->attributes.contains("num_heads")) {
    const std::vector<const Node*>& readers = index.readers(reader->outputs[0]);
    reader = readers.size() == 1 && !readers[0]->outputs.empty() ? readers[0] : nullptr;
  }
  if (!path.ends_with(kFusedQkv) || reader == nullptr) return {{path, 0, site.outputs}};
  const int64_t heads = std::clamp<int64_t>(int_attribute(*reader, "num_heads", 1), 1, site.outputs);
  const int64_t key_heads = std::clamp<int64_t>(int_attribute(*reader, "kv_num_heads", heads), 1, site.outputs);
  const int64_t keys = site.outputs / (heads + 2 * key_heads) * key_heads;
  const int64_t queries = site.outputs - 2 * keys;
  path.resize(path.size() - kFusedQkv.size());
  return {{path + "q_proj", 0, queries}, {path + "k_proj", queries, keys}, {path + "v_proj", queries + keys, keys}};
}

/// A number without an exponent, whatever the locale.
double decimal_in(std::string_view digits, const char* key) {
  std::string whole(digits);
  const size_t point = std::min(whole.find('.'), whole.size());
  whole.erase(point, 1);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(whole.data(), whole.data() + whole.size(), number);
  if (error != std::errc() || end != whole.data() + whole.size())
    fail("its {} is `{}`, not a plain number", key, digits);
  return static_cast<double>(number) / std::pow(10.0, static_cast<double>(whole.size() - point));
}

/// What the configuration says of an adapter's scale.
class PeftScale {
 public:
  explicit PeftScale(const std::string& path) {
    const FileBytes file = FileBytes::map(path);
    JsonReader json(file.bytes());
    json.object([&](const std::string& key) { settings_[key] = json.value_text(); });
    if (settings_["peft_type"] != "\"LORA\"") fail(ErrorKind::Unsupported, "its peft_type is not LORA");
    for (const char* key : {"alpha_pattern", "use_dora", "alora_invocation_tokens", "layer_replication"}) {
      const std::string& value = settings_[key];
      if (value.empty() || value == "{}" || value == "null" || value == "false") continue;
      fail(ErrorKind::Unsupported, "its {} is not supported; train the adapter without it", key);
    }
  }

  double for_rank(int64_t rank) {
    const auto size = static_cast<double>(rank);
    return decimal_in(settings_["lora_alpha"], "lora_alpha") /
           (settings_["use_rslora"] == "true" ? std::sqrt(size) : size);
  }

 private:
  std::map<std::string, std::string> settings_;
};

/// The file's name for a module, up to the matrix. An export may have wrapped the model in more modules, or fewer.
std::string stem_in(const Tensors& tensors, const std::string& path) {
  std::string exact = std::string(kPeftPrefix) + path;
  if (path.empty() || tensors.contains(exact + std::string(kPeftDown))) return exact;
  std::vector<std::string> found;
  for (const auto& [name, tensor] : tensors) {
    if (!name.starts_with(kPeftPrefix) || !name.ends_with(kPeftDown)) continue;
    const std::string stem = name.substr(0, name.size() - kPeftDown.size());
    if (stem.ends_with("." + path) || path.ends_with(stem.substr(kPeftPrefix.size() - 1))) found.push_back(stem);
  }
  if (found.size() > 1) fail("both \"{}\" and \"{}\" could be the model's module \"{}\"", found[0], found[1], path);
  return found.empty() ? exact : found[0];
}

}  // namespace

PendingTensors peft_tensors(const TunedNetwork& tuned, const std::map<std::string, PendingTensor>& weights) {
  require_built<kPeftPart>();
  if (tuned.adapters.empty() || weights.size() != 2 * tuned.adapters.size()) {
    fail("PEFT's format holds LoRA adapters alone, but other weights have changed; save the adapter in regio's format");
  }
  const GraphIndex index(tuned.network.graph);
  const LoraSite& first = tuned.adapters[0];
  const int64_t rank = weights.at(first.down()).shape[0];
  PendingTensors tensors;
  Names paths;
  for (const LoraSite& site : tuned.adapters) {
    const PendingTensor& down = weights.at(site.down());
    const PendingTensor& up = weights.at(site.up());
    if (down.shape[0] != rank || site.scale != first.scale)
      fail("PEFT's format needs one rank and scale for all adapters");
    for (const PeftModule& part : modules_of(index, site)) {
      if (part.path.empty() || site.plain.empty() || !paths.insert(part.path).second) {
        fail("the file does not tell which module weight \"{}\" is of; save the adapter in regio's format",
             site.weight.name);
      }
      Shape down_shape = site.convolves() ? site.weight.shape : down.shape;
      down_shape[0] = rank;
      Shape up_shape(down_shape.size(), 1);
      up_shape[0] = part.outputs;
      up_shape[1] = rank;
      const auto own_rows = [=] { return up.fetch().rows(part.first_output, part.first_output + part.outputs); };
      const std::string stem = std::string(kPeftPrefix) + part.path;
      tensors.push_back(
          {stem + std::string(kPeftDown), down.type, down_shape, [=] { return down.fetch().reshaped(down_shape); }});
      tensors.push_back(
          {stem + std::string(kPeftUp), up.type, up_shape, [=] { return own_rows().reshaped(up_shape); }});
    }
  }
  return tensors;
}

void write_peft_folder(const TunedNetwork& tuned, const std::map<std::string, PendingTensor>& weights,
                       const std::string& folder) {
  require_built<kPeftPart>();
  const PendingTensors tensors = peft_tensors(tuned, weights);
  const int64_t rank = tensors[0].shape[0];
  std::string targets;
  for (const PendingTensor& tensor : tensors) {
    if (!tensor.name.ends_with(kPeftDown)) continue;
    const size_t length = tensor.name.size() - kPeftPrefix.size() - kPeftDown.size();
    targets += (targets.empty() ? "" : ", ") + json_quoted(tensor.name.substr(kPeftPrefix.size(), length));
  }
  create_directories(folder, "the adapter's folder");
  OutputFile config(folder + kPeftConfig);
  config.write(text(R"({{"peft_type": "LORA", "r": {}, "lora_alpha": {}, "bias": "none", "target_modules": [{}]}})",
                    rank, tuned.adapters[0].scale * static_cast<double>(rank), targets));
  write_safetensors(folder + kPeftTensors, tensors, {{"format", "pt"}});
  config.commit();
}

void apply_peft_folder(TunedNetwork& tuned, const std::string& folder) {
  require_built<kPeftPart>();
  PeftScale scale(folder + kPeftConfig);
  const Tensors tensors = read_safetensors(folder + kPeftTensors).tensors;
  const Graph graph = tuned.network.graph;
  const GraphIndex index(graph);
  Names used;
  for (LoraSite& site : lora_sites(graph)) {
    std::vector<PeftModule> parts = modules_of(index, site);
    if (parts.size() > 1) {  // some models have the joined projection themselves
      parts.push_back(
          {parts[0].path.substr(0, parts[0].path.rfind('.') + 1) + std::string(kFusedQkv), 0, site.outputs});
    }
    // The adapters of a site's parts become one, whose rank is the sum of theirs.
    std::vector<float> down;
    std::vector<float> up_by_rank;
    for (const PeftModule& part : parts) {
      const std::string stem = stem_in(tensors, part.path);
      const auto a = tensors.find(stem + std::string(kPeftDown));
      const auto b = tensors.find(stem + std::string(kPeftUp));
      if (a == tensors.end() || b == tensors.end()) continue;
      const int64_t rank = a->second.rank() >= 2 ? a->second.shape()[0] : 0;
      if (rank == 0 || a->second.size() != rank * site.inputs || b->second.size() != part.outputs * rank) {
        fail("the matrices of \"{}\" do not fit a layer of {} inputs and {} outputs", stem, site.inputs, part.outputs);
      }
      if (down.empty()) site.scale = scale.for_rank(rank);
      if (site.scale != scale.for_rank(rank)) fail("the parts of \"{}\" differ in rank", site.module);
      for (const float value : a->second.to_vector<float>()) down.push_back(value);
      const std::vector<float> up = b->second.to_vector<float>();
      const size_t start = up_by_rank.size() + part.first_output;
      up_by_rank.resize(up_by_rank.size() + rank * site.outputs);
      for (size_t k = 0; k < up.size(); ++k) up_by_rank[start + k % rank * site.outputs + k / rank] = up[k];
      used.insert({a->first, b->first});
    }
    const int64_t rank = std::ssize(down) / site.inputs;
    if (rank == 0) continue;
    add_adapter(tuned, site, Tensor::of({rank, site.inputs}, down),
                transposed(Tensor::of({rank, site.outputs}, up_by_rank)));
  }
  for (const auto& [name, tensor] : tensors) {
    if (!used.contains(name)) fail("the model has no layer for its tensor \"{}\"", name);
  }
}

}  // namespace regio
