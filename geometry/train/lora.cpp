#include "geometry/train/lora.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "geometry/train/node_list.hpp"
#include "geometry/train/pattern.hpp"
#include "geometry/train/random.hpp"
#include "geometry/train/session.hpp"

namespace regio {
namespace {

/// Dynamic quantisation says a product as DynamicQuantizeLinear, an integer product, Cast, and Mul by the scales.
bool find_float_ends(const GraphIndex& index, const Node& product, LoraSite& site) {
  const Node* quantize = index.producer(input_of(product, 0));
  if (!is_op(quantize, "DynamicQuantizeLinear")) return false;
  site.input = input_of(*quantize, 0);
  for (const char* op : {"Cast", "Mul"}) {
    if (!index.is_read_once(site.result)) return false;
    const Node* next = index.readers(site.result)[0];
    if (!is_op(next, op) || next->outputs.empty()) return false;
    site.result = next->outputs[0];
  }
  return true;
}

std::optional<LoraSite> site_at(const GraphIndex& index, const Node& node) {
  if (!is_op(&node, "MatMul Gemm Conv MatMulInteger ConvInteger") || node.outputs.empty()) return std::nullopt;
  const bool convolves = is_op(&node, "Conv ConvInteger");
  const size_t slot = is_op(&node, "MatMul Gemm") && index.is_activation(input_of(node, 1)) ? 0 : 1;
  const std::optional<WeightPath> weight = index.weight_behind(input_of(node, slot));
  if (!weight || (convolves ? weight->shape.size() < 3 : weight->shape.size() != 2)) return std::nullopt;
  if (element_count(weight->shape) == 0) return std::nullopt;

  LoraSite site{weight->name, node.outputs[0], slot, input_of(node, 1 - slot), node.outputs[0], *weight};
  site.inputs_first = !convolves && (slot == 1) == (int_attribute(node, slot == 1 ? "transB" : "transA", 0) == 0);
  site.outputs = weight->shape[site.inputs_first ? 1 : 0];
  site.inputs = element_count(weight->shape) / site.outputs;
  if (is_op(&node, "MatMulInteger ConvInteger") && !find_float_ends(index, node, site)) return std::nullopt;
  return site;
}

Node copy_of_node(const Graph& graph, const std::string& output) {
  return *std::ranges::find_if(graph.nodes,
                               [&](const Node& node) { return !node.outputs.empty() && node.outputs[0] == output; });
}

/// The adapter's change to the weight, as the node sees it.
std::string weight_change(NodeList& list, const LoraSite& site, const std::string& scaled_up) {
  const std::string change = list.add("MatMul", {scaled_up, site.down()});
  return site.inputs_first ? list.add("Transpose", {change}) : list.reshape(change, site.weight.shape);
}

/// The adapter's change to the node's result.
std::string result_change(NodeList& list, const LoraSite& site, const Node& node, const std::string& scaled_up,
                          int64_t rank) {
  if (!is_op(&node, "Conv ConvInteger")) {
    const std::string x = int_attribute(node, "transA", 0) != 0 ? list.add("Transpose", {site.input}) : site.input;
    const std::string narrow = list.add("MatMul", {x, list.add("Transpose", {site.down()})});
    return list.add("MatMul", {narrow, list.add("Transpose", {scaled_up})});
  }
  if (int_attribute(node, "group", 1) != 1) {
    return list.add("Conv", {site.input, weight_change(list, site, scaled_up)}, node.attributes);
  }
  Shape filters = site.weight.shape;
  filters[0] = rank;
  Shape mixer(filters.size(), 1);
  mixer[0] = site.outputs;
  mixer[1] = rank;
  const std::string narrow = list.add("Conv", {site.input, list.reshape(site.down(), filters)}, node.attributes);
  return list.add("Conv", {narrow, list.reshape(scaled_up, mixer)});
}

}  // namespace

std::vector<LoraSite> lora_sites(const Graph& graph) {
  const GraphIndex index(graph);
  const Names needed = index.needed_for(output_names(graph));
  std::map<std::string, int> uses;
  std::vector<LoraSite> sites;
  for (const Node& node : graph.nodes) {
    std::optional<LoraSite> site = site_at(index, node);
    if (!site || !needed.contains(site->result)) continue;
    if (const int use = ++uses[site->name]; use > 1) site->name += text(".{}", use);
    sites.push_back(std::move(*site));
  }
  return sites;
}

Names add_adapters(TunedNetwork& tuned, const Lora& options, const Names& skipped, uint64_t seed) {
  const Graph& graph = tuned.network.graph;
  if (tuned.adapters.empty()) {
    const auto matches = name_matcher(options.pattern);
    const GraphIndex index(graph);
    for (LoraSite& site : lora_sites(graph)) {
      if (skipped.contains(site.weight.name) || (!options.pattern.empty() && !matches(site.name))) continue;
      // A file that was saved with unmerged adapters has them as ordinary layers.
      if (site.name.ends_with(".lora_A") || graph.initializers.contains(site.down())) {
        fail("the model holds an adapter for \"{}\" already; train it by the name pattern \"lora_\"", site.name);
      }
      site.scale = options.alpha.value_or(2.0 * options.rank) / options.rank;
      const Tensor down(DType::Float32, {options.rank, site.inputs});
      Random(seed, Draw::Adapter, tuned.adapters.size()).fill(down.values<float>(), 1 / std::sqrt(site.inputs));
      const DType type = index.operand_type(input_of(*index.producer(site.node), site.slot));
      tuned.set_weight(site.down(), down.cast(type));
      tuned.set_weight(site.up(), Tensor(type, {site.outputs, options.rank}));
      tuned.adapters.push_back(std::move(site));
    }
  }
  if (tuned.adapters.empty()) {
    fail("LoRA finds no MatMul, Gemm or Conv with a weight{} to adapt",
         options.pattern.empty() ? "" : text(" that \"{}\" matches", options.pattern));
  }
  Names names;
  for (const LoraSite& site : tuned.adapters) {
    const int64_t rank = graph.initializers.at(site.down()).shape()[0];
    if (rank != options.rank)
      fail("the model's adapter has rank {}, so it cannot train at rank {}", rank, options.rank);
    names.insert({site.down(), site.up()});
  }
  return names;
}

void wire_adapter(TunedNetwork& tuned, const LoraSite& site) {
  const Graph& graph = tuned.network.graph;
  const Node product = copy_of_node(graph, site.node);
  const Tensor down = graph.initializers.at(site.down());
  NodeList list(tuned, site.name + ".lora");
  const auto scaled_up = [&](double scale) {
    return list.add("Mul", {site.up(), list.constant(Tensor::of<double>({}, {scale}).cast(down.dtype()))});
  };

  if (site.slot == 0) {  // rare, so it takes the plain way: the weight itself is changed
    Node changed = product;
    changed.inputs[0] = list.add("Add", {product.inputs[0], weight_change(list, site, scaled_up(site.scale))});
    list.nodes.push_back(std::move(changed));
  } else {
    const auto alpha = product.attributes.find("alpha");
    const float* factor = alpha == product.attributes.end() ? nullptr : std::get_if<float>(&alpha->second);
    Node base = copy_of_node(graph, site.result);
    const std::string plain = base.outputs[0] = list.new_name();
    list.nodes.push_back(std::move(base));
    const std::string up = scaled_up(site.scale * (factor != nullptr ? *factor : 1));
    const std::string change = result_change(list, site, product, up, down.shape()[0]);
    list.nodes.push_back(make_node("Add", {plain, change}, site.result));
  }
  tuned.splice(site.result, std::move(list.nodes));
}

}  // namespace regio
