// Tensors go by their names in the graph, an adapter's as "<weight>.lora_A" and ".lora_B" with its
// "<weight>.lora_scale". "regio.head.<n>" in the metadata replays a change of head, "regio.base" is a checksum
// of the weights that it was trained on, and "model.<key>" is the tuned model's metadata. A site has the adapter of its
// own name, unless "regio.lora_at.<node>.<operand>" names another. Only a file with such a key is of version 3. Version
// 1 has no base, and no order of axes in a head. "regio.scaling.<n>.<k>" replays a scaling that came before change <n>
// of the head, and its constants are among the tensors. Only a file with such a key is of version 4.
#include "tools/libregio/edit/export/adapter_file.hpp"

#include <algorithm>

#include "core/os/file.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/checksum.hpp"
#include "schema/json.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "schema/safetensors.hpp"
#include "tools/libregio/edit/graph/scaling.hpp"
#include "tools/libregio/edit/graph/statistics.hpp"
#include "tools/libregio/edit/head/head_edit.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/edit/lora/peft.hpp"

namespace regio {
namespace {

constexpr const char* kAdapterVersionKey = "regio.adapter_version";
constexpr const char* kBaseKey = "regio.base";
constexpr std::string_view kModelKeyPrefix = "model.";

std::string head_edit_key(size_t number) { return text("regio.head.{}", number); }
std::string scaling_key(size_t heads, size_t number) { return text("regio.scaling.{}.{}", heads, number); }
std::string scale_name(const LoraSite& site) { return site.name + ".lora_scale"; }
std::string site_key(const LoraSite& site, bool is_turned) {
  return text("regio.lora_at.{}.{}{}", site.node, site.slot, is_turned ? ".turned" : "");
}

/// Of the weights alone, so that the file may be saved again, or with its data apart.
std::string base_checksum(const TunedNetwork& tuned) {
  constexpr size_t kPieceBytes = 1 << 20;
  uint64_t sum = 0;
  for (const auto& [name, tensor] : *tuned.stored_weights) {
    sum = checksum(name, sum);
    for (std::string_view rest = bytes_of(tensor); !rest.empty();
         rest.remove_prefix(std::min(kPieceBytes, rest.size()))) {
      sum = checksum(rest.substr(0, kPieceBytes), sum);
      tuned.source->release(rest.substr(0, kPieceBytes));
    }
  }
  return text("{:016x}", sum);
}

std::string head_edit_json(const HeadEdit& edit) {
  return text(R"({{"output": {}, "kind_classes_features": [{}, {}, {}], "order": {}}})", json_quoted(edit.output),
              static_cast<int>(edit.kind), edit.classes, edit.features, to_string(edit.order));
}

HeadEdit parse_head_edit(const std::string& json, const Limits& limits) {
  HeadEdit edit;
  std::vector<int64_t> numbers;
  JsonReader reader(json);
  reader.object([&](const std::string& key) {
    if (key == "output") {
      edit.output = reader.string();
    } else {
      (key == "order" ? edit.order : numbers) = reader.counts();
    }
  });
  constexpr int kLastKind = static_cast<int>(HeadEdit::Kind::OnAnchors);  // whose order is one of classes
  const bool known = numbers.size() == 3 && numbers[0] <= kLastKind &&
                     (numbers[0] == kLastKind || std::ranges::is_permutation(edit.order, iota(std::ssize(edit.order))));
  if (!known || numbers[1] < 1 || numbers[1] > 1 << 24 || numbers[2] > limits.tensor_bytes / 4 / numbers[1]) {
    fail("its head is described as {}", json);
  }
  return {static_cast<HeadEdit::Kind>(numbers[0]), numbers[1], numbers[2], edit.output, edit.order};
}

std::string scaling_json(const Scaling& scaling) {
  return text(R"({{"node": {}, "width_slot": [{}{}]}})", json_quoted(scaling.node), scaling.offsets.size(),
              scaling.slot ? text(", {}", *scaling.slot) : "");
}

/// Those that came after the head's edits so far. They change nothing until the file's tensors are set.
void replay_scalings(TunedNetwork& tuned, const Metadata& metadata) {
  for (size_t number = 0; metadata.contains(scaling_key(tuned.head_edits.size(), number)); ++number) {
    const std::string& json = metadata.at(scaling_key(tuned.head_edits.size(), number));
    Scaling scaling;
    std::vector<int64_t> numbers;
    JsonReader reader(json);
    reader.object([&](const std::string& key) {
      if (key == "node") {
        scaling.node = reader.string();
      } else {
        numbers = reader.counts();
      }
    });
    if (numbers.empty() || numbers[0] < 1 || numbers[0] > 1 << 24) fail("its scaling is described as {}", json);
    if (numbers.size() > 1) scaling.slot = numbers[1];
    scaling.offsets.assign(numbers[0], 0);
    scaling.divisors.assign(numbers[0], 1);
    add_scaling(tuned, scaling);
  }
}

/// Moves the adapters' tensors from `tensors` into the network.
void take_adapters(TunedNetwork& tuned, TensorFile& file) {
  require_built<kLoraPart>();
  Tensors& tensors = file.tensors;
  std::vector<LoraSite> sites = lora_sites(tuned.network.graph);
  Adapters adapters;
  for (LoraSite& site : sites) {
    rename_adapter(site, site.own_name);
    for (const bool is_turned : {false, true}) {
      const auto named = file.metadata.find(site_key(site, is_turned));
      if (named != file.metadata.end()) rename_adapter(site, named->second, is_turned);
    }
    if (!tensors.contains(scale_name(site))) continue;
    if (tensors[scale_name(site)].size() != 1) fail("its scale for weight \"{}\" is no number", site.weight.name);
    adapters[site.name] = {tensors[site.down()], tensors[site.up()], tensors[scale_name(site)].to_vector<double>()[0]};
    for (const std::string& name : {site.down(), site.up(), scale_name(site)}) tensors.erase(name);
  }
  attach_adapters(tuned, std::move(sites), adapters);
}

void apply_adapter(TunedNetwork& tuned, TensorFile& file) {
  for (size_t number = 0;; ++number) {
    if (kTablesPart.is_built) replay_scalings(tuned, file.metadata);
    if (!file.metadata.contains(head_edit_key(number))) break;
    edit_head(tuned, parse_head_edit(file.metadata[head_edit_key(number)], tuned.limits), 0);
  }
  const auto is_of_lora = [](const auto& entry) { return entry.first.ends_with(".lora_scale"); };
  if (std::ranges::any_of(file.tensors, is_of_lora)) take_adapters(tuned, file);
  const auto is_stored = [&](const auto& entry) { return tuned.network.graph.initializers.contains(entry.first); };
  if (!std::ranges::all_of(file.tensors, is_stored)) separate_statistics(tuned);  // as train mode did
  for (const auto& [name, tensor] : file.tensors) {
    const auto weight = tuned.network.graph.initializers.find(name);
    if (weight == tuned.network.graph.initializers.end()) fail("the model has no weight for its tensor \"{}\"", name);
    if (weight->second.shape() != tensor.shape() || is_float(weight->second.dtype()) != is_float(tensor.dtype())) {
      fail("its tensor \"{}\" has shape {}, but the model's is {} {}", name, to_string(tensor.shape()),
           to_string(weight->second.dtype()), to_string(weight->second.shape()));
    }
    tuned.set_weight(name, tensor.cast(weight->second.dtype()).clone());
  }
  for (const auto& [key, value] : file.metadata) {
    if (key.starts_with(kModelKeyPrefix)) tuned.network.metadata[key.substr(kModelKeyPrefix.size())] = value;
  }
}

TensorFile read_adapter(const FileBytes& bytes, const std::string& path) {
  TensorFile file = read_safetensors(bytes, path);
  if (!file.metadata.contains(kAdapterVersionKey)) {
    fail("{} is not an adapter that regio wrote; for one of PEFT's, name its folder", path);
  }
  const std::string& version = file.metadata[kAdapterVersionKey];
  if (version != "1" && version != "2" && version != "3" && (version != "4" || !kTablesPart.is_built)) {
    fail("{} is an adapter of version {}, which needs a later regio", path, version);
  }
  return file;
}

PendingTensors adapter_tensors(const TunedNetwork& tuned, const Variables& trained) {
  PendingTensors tensors;
  for (auto& [name, weight] : changed_weights(tuned, trained)) tensors.push_back(std::move(weight));
  if (!kLoraPart.is_built) return tensors;
  Names names;
  for (const LoraSite& site : tuned.adapters) {
    if (names.insert(site.name).second)
      tensors.push_back(pending(scale_name(site), Tensor::of<double>({}, {site.scale})));
  }
  return tensors;
}

Metadata adapter_metadata(const TunedNetwork& tuned) {
  Metadata metadata{{kAdapterVersionKey, "2"}, {kBaseKey, base_checksum(tuned)}};
  for (const LoraSite& site : tuned.adapters) {
    if (!kLoraPart.is_built || site.name == site.own_name) continue;
    metadata[site_key(site, site.is_turned)] = site.name;
    metadata[kAdapterVersionKey] = "3";
  }
  for (size_t number = 0; const auto& [heads, scaling] : tuned.scalings) {
    if (!kTablesPart.is_built) break;
    if (!metadata.contains(scaling_key(heads, 0))) number = 0;
    metadata[scaling_key(heads, number++)] = scaling_json(scaling);
    metadata[kAdapterVersionKey] = "4";
  }
  for (size_t k = 0; k < tuned.head_edits.size(); ++k) metadata[head_edit_key(k)] = head_edit_json(tuned.head_edits[k]);
  for (const auto& [key, value] : tuned.network.metadata) metadata[std::string(kModelKeyPrefix) + key] = value;
  return metadata;
}

/// Without `bytes`, `path` is a folder of PEFT's.
TunedNetwork adapted(TunedNetwork base, const std::optional<FileBytes>& bytes, const std::string& path,
                     AdapterBase accepted) {
  if (!base.changed_weights.empty()) fail("{}: an adapter goes on a model as it was loaded, not on a tuned one", path);
  TensorFile file = bytes ? read_adapter(*bytes, path) : TensorFile{};
  try {
    bytes ? apply_adapter(base, file) : apply_peft_folder(base, path);
    const auto trained_on = file.metadata.find(kBaseKey);
    if (accepted == AdapterBase::Own && trained_on != file.metadata.end() &&
        trained_on->second != base_checksum(base)) {
      fail(
          "it was trained on other weights of the same names. To load it all the same, use "
          "Model::with_foreign_adapter");
    }
  } catch (const Error& error) {
    fail(error.kind(), "{} is no adapter for this model: {}", path, error.what());
  }
  return base;
}

}  // namespace

void write_adapter(const TunedNetwork& tuned, const Variables& trained, const std::string& path) {
  check_onnx_destination(*tuned.source, path);
  write_safetensors(path, adapter_tensors(tuned, trained), adapter_metadata(tuned));
}

std::string encoded_adapter(const TunedNetwork& tuned) {
  tuned.source->require_unchanged();
  std::string bytes;
  encode_safetensors(adapter_tensors(tuned, {}), adapter_metadata(tuned),
                     [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

TunedNetwork with_adapter_file(TunedNetwork base, const std::string& path, AdapterBase accepted) {
  const std::optional<FileStatus> status = path_status(path);
  const bool is_peft = status && status->kind == FileKind::Directory;
  return adapted(std::move(base), is_peft ? std::nullopt : std::optional(FileBytes::map(path)), path, accepted);
}

TunedNetwork with_adapter_bytes(TunedNetwork base, std::string_view bytes, AdapterBase accepted) {
  const auto copy = std::make_shared<const std::string>(bytes);
  return adapted(std::move(base), FileBytes(*copy, copy), "the buffer", accepted);
}

}  // namespace regio
