#include "tools/libregio/edit/lora/lora.hpp"

#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/edit/graph/float_form.hpp"
#include "tools/libregio/session/random.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {
namespace {

/// The names of an adapter's matrices, in the type and the direction of one site, with the scale in `up`.
struct WiredFactors {
  std::string down;
  std::string up;
};

WiredFactors factors_at(NodeList& list, const LoraSite& site, DType stored, double scale) {
  const DType type = site.weight.type;
  const auto adapted = [&](std::string name) {
    if (stored != type) name = list.add("Cast", {name}, {{"to", static_cast<int64_t>(type)}});
    return site.is_turned ? list.add("Transpose", {name}) : name;
  };
  const std::string down = adapted(site.is_turned ? site.up() : site.down());
  const std::string up = adapted(site.is_turned ? site.down() : site.up());
  return {down, list.add("Mul", {up, list.constant(Tensor::of<double>({}, {scale}).cast(type))})};
}

/// The adapter's change to the weight, as the node sees it.
std::string weight_change(NodeList& list, const LoraSite& site, const WiredFactors& factors) {
  const std::string change = list.add("MatMul", {factors.up, factors.down});
  return site.inputs_first ? list.add("Transpose", {change}) : list.reshape(change, site.weight.shape);
}

/// The adapter's change to the node's result.
std::string result_change(NodeList& list, const LoraSite& site, const Node& node, const std::string& input,
                          const WiredFactors& factors, int64_t rank) {
  if (!site.convolves()) {
    const std::string x = int_attribute(node, "transA", 0) != 0 ? list.add("Transpose", {input}) : input;
    const std::string narrow = list.add("MatMul", {x, list.add("Transpose", {factors.down})});
    return list.add("MatMul", {narrow, list.add("Transpose", {factors.up})});
  }
  if (int_attribute(node, "group", 1) != 1) {
    return plain_product(list, site, node, input, weight_change(list, site, factors), "");
  }
  Shape filters = site.weight.shape;
  filters[0] = rank;
  Shape mixer(filters.size(), 1);
  mixer[0] = site.outputs;
  mixer[1] = rank;
  const std::string narrow = plain_product(list, site, node, input, list.reshape(factors.down, filters), "");
  return list.add("Conv", {narrow, list.reshape(factors.up, mixer)});
}

}  // namespace

void attach_adapters(TunedNetwork& tuned, std::vector<LoraSite> sites, const Adapters& adapters) {
  require_built<kLoraPart>();
  std::map<std::string, Names> names_at_weight;
  for (const LoraSite& site : sites) names_at_weight[site.weight.name].insert(site.name);
  for (LoraSite& site : sites) {
    if (!adapters.contains(site.name)) continue;
    const auto& [down, up, scale] = adapters.at(site.name);
    const int64_t rank = down.rank() == 2 ? down.shape()[0] : 0;
    const auto [inputs, outputs] =
        site.is_turned ? std::pair(site.outputs, site.inputs) : std::pair(site.inputs, site.outputs);
    if (rank == 0 || down.shape() != Shape{rank, inputs} || up.shape() != Shape{outputs, rank}) {
      fail("its matrices {} and {} do not fit weight \"{}\" of shape {}", to_string(down.shape()),
           to_string(up.shape()), site.weight.name, to_string(site.weight.shape));
    }
    site.scale = scale;
    site.weight.shared |= names_at_weight[site.weight.name].size() > 1;
    if (!tuned.changed_weights.contains(site.down())) {
      tuned.set_weight(site.down(), down.cast(site.weight.type).clone());
      tuned.set_weight(site.up(), up.cast(site.weight.type).clone());
    }
    tuned.adapters.push_back(std::move(site));
  }
}

void add_adapters(TunedNetwork& tuned, const Names& names, int64_t rank, double scale, uint64_t seed) {
  require_built<kLoraPart>();
  if (!tuned.adapters.empty()) return;
  std::vector<LoraSite> sites = lora_sites(tuned.network.graph);
  Adapters adapters;
  for (LoraSite& site : sites) {
    if (names.contains(site.own_name)) rename_adapter(site, site.own_name);
    if (!names.contains(site.name) || adapters.contains(site.name)) continue;
    const Tensor down(DType::Float32, {rank, site.inputs});
    Random(seed, Draw::Adapter, adapters.size()).fill(down.values<float>(), 1 / std::sqrt(site.inputs));
    adapters[site.name] = {down, Tensor(DType::Float32, {site.outputs, rank}), scale};
  }
  attach_adapters(tuned, std::move(sites), adapters);
}

void wire_adapters(TunedNetwork& tuned, const std::vector<LoraSite>& sites) {
  if (sites.empty()) return;
  require_built<kLoraPart>();
  const Graph before = tuned.network.graph;
  const GraphIndex index(before);
  // These nodes may do anything with a weight, so the weight itself changes. One may have several.
  std::map<std::string, Node> reweighted;
  for (const LoraSite& site : sites) {
    if (site.plain.empty() || site.slot == 0) reweighted.try_emplace(site.node, *index.producer(site.node));
  }
  for (const LoraSite& site : sites) {
    const Node& product = *index.producer(site.node);
    if (!subgraphs_of(product).empty()) {
      fail(ErrorKind::Unsupported, "LoRA cannot follow weight \"{}\" into {}; leave it out by Trainables::freeze",
           site.weight.name, node_label(product));
    }
    const Tensor& down = before.initializers.at(site.down());
    NodeList list(tuned, site.own_name + ".lora");
    if (reweighted.contains(site.node)) {
      Node& changed = reweighted.at(site.node);
      const std::string change = weight_change(list, site, factors_at(list, site, down.dtype(), site.scale));
      changed.inputs[site.slot] = list.add("Add", {product.inputs[site.slot], change});
      list.nodes.push_back(changed);
      list.replace(site.result);
      continue;
    }
    const bool rounds = has_operand(product, OperandRole::ResultScale);
    const std::string input = float_input(list, site, product);
    if (!rounds) list.nodes.emplace_back(*index.producer(site.result)).outputs[0] = list.new_name();
    const std::string plain = rounds ? unrounded_result(list, index, site, input) : list.nodes.back().outputs[0];
    const WiredFactors factors =
        factors_at(list, site, down.dtype(), site.scale * float_attribute(product, "alpha", 1));
    const std::string sum =
        list.add("Add", {plain, result_change(list, site, product, input, factors, down.shape()[0])});
    if (rounds) {
      list.add("QuantizeLinear",
               {sum, input_of(product, OperandRole::ResultScale), input_of(product, OperandRole::ResultZero)});
    }
    list.replace(site.result);
  }
}

}  // namespace regio
