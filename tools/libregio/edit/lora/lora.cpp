#include "tools/libregio/edit/lora/lora.hpp"

#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/edit/graph/float_form.hpp"
#include "tools/libregio/session/random.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {
namespace {

/// Exporters lose the names of weights, but keep the module's in the node: in its metadata, or in its name, as in
/// "/model/layers.0/mlp/up_proj/MatMul" and "/features/features.0/Conv".
std::string module_path(const Node& node, const std::string& weight) {
  if (!node.module.empty()) return node.module;
  if (weight.ends_with(".weight") && weight.find(".MatMul.") == std::string::npos)
    return weight.substr(0, weight.rfind('.'));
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

/// The adapter's change to the weight, as the node sees it.
std::string weight_change(NodeList& list, const LoraSite& site, const std::string& scaled_up) {
  const std::string change = list.add("MatMul", {scaled_up, site.down()});
  return site.inputs_first ? list.add("Transpose", {change}) : list.reshape(change, site.weight.shape);
}

/// The adapter's change to the node's result.
std::string result_change(NodeList& list, const LoraSite& site, const Node& node, const std::string& input,
                          const std::string& scaled_up, int64_t rank) {
  if (!site.convolves()) {
    const std::string x = int_attribute(node, "transA", 0) != 0 ? list.add("Transpose", {input}) : input;
    const std::string narrow = list.add("MatMul", {x, list.add("Transpose", {site.down()})});
    return list.add("MatMul", {narrow, list.add("Transpose", {scaled_up})});
  }
  if (int_attribute(node, "group", 1) != 1) {
    return plain_product(list, site, node, input, weight_change(list, site, scaled_up), "");
  }
  Shape filters = site.weight.shape;
  filters[0] = rank;
  Shape mixer(filters.size(), 1);
  mixer[0] = site.outputs;
  mixer[1] = rank;
  const std::string narrow = plain_product(list, site, node, input, list.reshape(site.down(), filters), "");
  return list.add("Conv", {narrow, list.reshape(scaled_up, mixer)});
}

}  // namespace

std::vector<LoraSite> lora_sites(const Graph& graph) {
  const GraphIndex index(graph);
  const Names needed = index.needed_for(output_names(graph));
  std::map<std::string, int> uses;
  std::vector<LoraSite> sites;
  for (const Node* node : index.nodes()) {
    for (const Layer& layer : layers_at(index, *node)) {
      if (!needed.contains(layer.result)) continue;
      const std::string& weight = layer.weight.name;
      const int use = ++uses[weight];
      sites.push_back({layer, use > 1 ? text("{}.{}", weight, use) : weight, module_path(*node, weight)});
    }
  }
  return sites;
}

void add_adapter(TunedNetwork& tuned, LoraSite site, const Tensor& down, const Tensor& up) {
  require_built<kLoraPart>();
  const int64_t rank = down.rank() == 2 ? down.shape()[0] : 0;
  if (rank == 0 || down.shape() != Shape{rank, site.inputs} || up.shape() != Shape{site.outputs, rank}) {
    fail("its matrices {} and {} do not fit weight \"{}\" of shape {}", to_string(down.shape()), to_string(up.shape()),
         site.weight.name, to_string(site.weight.shape));
  }
  tuned.set_weight(site.down(), down.cast(site.weight.type).clone());
  tuned.set_weight(site.up(), up.cast(site.weight.type).clone());
  tuned.adapters.push_back(std::move(site));
}

void add_adapters(TunedNetwork& tuned, const Names& names, int64_t rank, double scale, uint64_t seed) {
  require_built<kLoraPart>();
  if (!tuned.adapters.empty()) return;
  for (LoraSite& site : lora_sites(tuned.network.graph)) {
    if (!names.contains(site.name)) continue;
    // A file that was saved with unmerged adapters has them as ordinary layers.
    if (site.name.ends_with(".lora_A") || tuned.network.graph.initializers.contains(site.down())) {
      fail("the model holds an adapter for \"{}\" already; train it by the name pattern \"lora_\"", site.name);
    }
    site.scale = scale;
    const Tensor down(DType::Float32, {rank, site.inputs});
    Random(seed, Draw::Adapter, tuned.adapters.size()).fill(down.values<float>(), 1 / std::sqrt(site.inputs));
    add_adapter(tuned, site, down, Tensor(DType::Float32, {site.outputs, rank}));
  }
}

void wire_adapters(TunedNetwork& tuned, const std::vector<LoraSite>& sites) {
  if (sites.empty()) return;
  require_built<kLoraPart>();
  const Graph before = tuned.network.graph;
  const GraphIndex index(before);
  std::map<std::string, Node> reweighted;  // a node may have several weights
  for (const LoraSite& site : sites) {
    const Node& product = *index.producer(site.node);
    const int64_t rank = before.initializers.at(site.down()).shape()[0];
    NodeList list(tuned, site.name + ".lora");
    const auto scaled_up = [&](double scale) {
      return list.add("Mul", {site.up(), list.constant(Tensor::of<double>({}, {scale}).cast(site.weight.type))});
    };
    if (site.plain.empty() || site.slot == 0) {  // it may do anything with the product, so the weight itself changes
      Node& changed = reweighted.try_emplace(site.node, product).first->second;
      const std::string change = weight_change(list, site, scaled_up(site.scale));
      changed.inputs[site.slot] = list.add("Add", {product.inputs[site.slot], change});
      list.nodes.push_back(changed);
      list.replace(site.result);
      continue;
    }
    const bool rounds = has_operand(product, OperandRole::ResultScale);
    const std::string input = float_input(list, site, product);
    if (!rounds) list.nodes.emplace_back(*index.producer(site.result)).outputs[0] = list.new_name();
    const std::string plain = rounds ? unrounded_result(list, index, site, input) : list.nodes.back().outputs[0];
    const std::string up = scaled_up(site.scale * float_attribute(product, "alpha", 1));
    const std::string sum = list.add("Add", {plain, result_change(list, site, product, input, up, rank)});
    if (rounds) {
      list.add("QuantizeLinear",
               {sum, input_of(product, OperandRole::ResultScale), input_of(product, OperandRole::ResultZero)});
    }
    list.replace(site.result);
  }
}

}  // namespace regio
