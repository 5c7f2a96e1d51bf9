// Tensors go by their names in the graph, an adapter's as "<weight>.lora_A" and ".lora_B" with its
// "<weight>.lora_scale". "regio.head.<n>" in the metadata replays a change of head, and "model.<key>" is the tuned
// model's metadata.
#include "geometry/train/adapter_file.hpp"

#include "core/text.hpp"
#include "geometry/train/head.hpp"
#include "geometry/train/lora.hpp"
#include "schema/json.hpp"
#include "schema/onnx_writer.hpp"
#include "schema/safetensors.hpp"

namespace regio {
namespace {

constexpr const char* kAdapterVersionKey = "regio.adapter_version";
constexpr const char* kAdapterVersion = "1";
constexpr std::string_view kModelKeyPrefix = "model.";

std::string head_edit_key(size_t number) { return text("regio.head.{}", number); }
std::string scale_name(const LoraSite& site) { return site.name + ".lora_scale"; }

std::string head_edit_json(const HeadEdit& edit) {
  return text(R"({{"output": {}, "kind_classes_features": [{}, {}, {}]}})", json_quoted(edit.output),
              static_cast<int>(edit.kind), edit.classes, edit.features);
}

HeadEdit parse_head_edit(const std::string& json, const Limits& limits) {
  HeadEdit edit;
  std::vector<int64_t> numbers;
  JsonReader reader(json);
  reader.object([&](const std::string& key) {
    if (key == "output") {
      edit.output = reader.string();
    } else {
      numbers = reader.counts();
    }
  });
  const bool known = numbers.size() == 3 && numbers[0] <= static_cast<int>(HeadEdit::Kind::OnSpatialMean);
  if (!known || numbers[1] < 1 || numbers[1] > 1 << 24 || numbers[2] > limits.tensor_bytes / 4 / numbers[1]) {
    fail("its head is described as {}", json);
  }
  return {static_cast<HeadEdit::Kind>(numbers[0]), numbers[1], numbers[2], edit.output};
}

/// Moves the adapters' tensors from `tensors` into the network.
void take_adapters(TunedNetwork& tuned, Tensors& tensors) {
  for (LoraSite& site : lora_sites(tuned.network.graph)) {
    if (!tensors.contains(scale_name(site))) continue;
    const Tensor down = tensors[site.down()];
    const Tensor up = tensors[site.up()];
    const int64_t rank = down.rank() == 2 ? down.shape()[0] : 0;
    if (rank == 0 || down.shape() != Shape{rank, site.inputs} || up.shape() != Shape{site.outputs, rank} ||
        tensors[scale_name(site)].size() != 1) {
      fail("its matrices {} and {} do not fit weight \"{}\" of shape {}", to_string(down.shape()),
           to_string(up.shape()), site.weight.name, to_string(site.weight.shape));
    }
    site.scale = tensors[scale_name(site)].to_vector<double>()[0];
    const GraphIndex index(tuned.network.graph);
    const DType type = index.operand_type(input_of(*index.producer(site.node), site.slot));
    tuned.set_weight(site.down(), down.cast(type).clone());
    tuned.set_weight(site.up(), up.cast(type).clone());
    for (const std::string& name : {site.down(), site.up(), scale_name(site)}) tensors.erase(name);
    tuned.adapters.push_back(std::move(site));
  }
}

void apply_adapter(TunedNetwork& tuned, TensorFile& file) {
  for (size_t number = 0; file.metadata.contains(head_edit_key(number)); ++number) {
    edit_head(tuned, parse_head_edit(file.metadata[head_edit_key(number)], tuned.limits), 0);
  }
  take_adapters(tuned, file.tensors);
  for (const auto& [name, tensor] : file.tensors) {
    const auto weight = tuned.network.graph.initializers.find(name);
    if (weight == tuned.network.graph.initializers.end()) fail("the model has no weight for its tensor \"{}\"", name);
    if (weight->second.shape() != tensor.shape() || !is_float(weight->second.dtype())) {
      fail("its tensor \"{}\" has shape {}, but the model's is {} {}", name, to_string(tensor.shape()),
           to_string(weight->second.dtype()), to_string(weight->second.shape()));
    }
    tuned.set_weight(name, tensor.cast(weight->second.dtype()).clone());
  }
  for (const auto& [key, value] : file.metadata) {
    if (key.starts_with(kModelKeyPrefix)) tuned.network.metadata[key.substr(kModelKeyPrefix.size())] = value;
  }
}

}  // namespace

void write_adapter(const TunedNetwork& tuned, const std::vector<Parameter>& parameters, const std::string& path) {
  check_onnx_destination(*tuned.source, path);
  PendingTensors tensors;
  for (auto& [name, weight] : changed_weights(tuned, parameters)) tensors.push_back(std::move(weight));
  for (const LoraSite& site : tuned.adapters)
    tensors.push_back(pending(scale_name(site), Tensor::of<double>({}, {site.scale})));
  Metadata metadata{{kAdapterVersionKey, kAdapterVersion}};
  for (size_t k = 0; k < tuned.head_edits.size(); ++k) metadata[head_edit_key(k)] = head_edit_json(tuned.head_edits[k]);
  for (const auto& [key, value] : tuned.network.metadata) metadata[std::string(kModelKeyPrefix) + key] = value;
  write_safetensors(path, tensors, metadata);
}

TunedNetwork with_adapter_file(TunedNetwork base, const std::string& path) {
  if (!base.changed_weights.empty()) fail("{}: an adapter goes on a model as it was loaded, not on a tuned one", path);
  TensorFile file = read_safetensors(path);
  if (!file.metadata.contains(kAdapterVersionKey)) fail("{} is not an adapter that regio wrote", path);
  if (file.metadata[kAdapterVersionKey] != kAdapterVersion) {
    fail("{} is an adapter of version {}, which needs a later regio", path, file.metadata[kAdapterVersionKey]);
  }
  try {
    apply_adapter(base, file);
  } catch (const Error& error) {
    fail(error.kind(), "{} is no adapter for this model: {}", path, error.what());
  }
  return base;
}

}  // namespace regio
