#include "tools/libregio/recipe/probe/weight_uses.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "regio/limits.hpp"
#include "tools/libregio/edit/graph/scaling.hpp"
#include "tools/libregio/edit/head/detector.hpp"
#include "tools/libregio/recipe/probe/axis_trace.hpp"
#include "tools/libregio/recipe/probe/fixed_tensors.hpp"

namespace regio {
namespace {

/// What a stored tensor can be to a node, with its name in messages. Of several uses, the later in this list counts.
constexpr std::pair<OperandRole, const char*> kUses[] = {
    {OperandRole::Data, ""},
    {OperandRole::Joined, "joined to an activation"},
    {OperandRole::Factor, "multiplies an activation"},
    {OperandRole::Added, "added to an activation"},
    {OperandRole::Table, "table of "},
    {OperandRole::Gain, "scale of "},
    {OperandRole::Bias, "bias of "},
    {OperandRole::Weight, "weight of "},
    {OperandRole::Setting, "a statistic or setting of "},
};

const auto* entry_of(OperandRole role) {
  return std::ranges::find(kUses, role, [](const auto& use) { return use.first; });
}

struct Usage {
  OperandRole role = OperandRole::Data;
  const Node* node = nullptr;
  std::string other;  ///< For an elementwise use: the activation.
  int64_t position = -1;
  bool spread = false;  ///< It is repeated or computed with on the way.

  bool is_elementwise() const { return entry_of(role) <= entry_of(OperandRole::Added); }
  std::string description() const { return entry_of(role)->second + (is_elementwise() ? "" : node->op); }
};
using Usages = std::unordered_map<std::string, Usage>;

void join(Usage& into, const Usage& more) {
  const int64_t position = std::max(into.position, more.position);
  if (entry_of(more.role) > entry_of(into.role)) into = more;
  into.position = position;
}

/// Finds the use of every name of a graph, from the last node to the first.
class UsageWalk {
 public:
  UsageWalk(const Network& network, const LoweredRoles& lowered) : network_(network), lowered_(lowered) {}

  Usages of_graph(const GraphIndex& index) {
    Usages usages;
    for (int64_t position = std::ssize(index.nodes()) - 1; position >= 0; --position) {
      const Node& node = *index.nodes()[position];
      Usage onward;
      for (const std::string& output : node.outputs) {
        if (!usages.contains(output)) continue;
        const Usage usage = usages[output];
        join(onward, usage);
        for (const std::string& name : alternatives_for(node, output)) join(usages[name], usage);
      }
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const bool may_be_stored = depth_ > 0 || !index.is_activation(node.inputs[slot]);  // as any argument may
        if (node.inputs[slot].empty() || !may_be_stored) continue;
        Usage usage =
            operands_of(node) != nullptr ? of_operand(index, node, slot, onward) : of_argument(index, node, slot);
        if (usage.role == OperandRole::Data) continue;
        if (usage.position < 0) usage.position = position;
        join(usages[node.inputs[slot]], usage);
      }
    }
    return usages;
  }

 private:
  static Usage of_operand(const GraphIndex& index, const Node& node, size_t slot, Usage onward) {
    using enum OperandRole;
    const auto activation = std::ranges::find_if(
        node.inputs, [&](const std::string& name) { return &name != &node.inputs[slot] && index.is_activation(name); });
    switch (const OperandRole role = role_of(node, slot)) {
      case Input:  // a product whose weight comes first
        return {Weight, &node};
      case Weight:
      case Bias:
      case Gain:
      case Setting:
        return {role, &node};
      case Statistic:
      case InputScale:
      case InputZero:
      case WeightScale:
      case WeightZero:
      case ResultScale:
      case ResultZero:
        return {Setting, &node};
      case Same:
      case Reshaped:
      case Transposed:
        return onward;
      case Table:
      case Added:
      case Factor:
      case Joined:
        if (activation != node.inputs.end()) return {role, &node, *activation};
        [[fallthrough]];
      case Rounded:
      case Squashed:
      case Passed:
        onward.spread = true;
        return onward;
      case Subtracted:  // a statistic, such as a mean
      case Angle:
      case Extents:
      case Form:
      case Data:
        break;
    }
    return {};
  }

  /// How a custom rule, or the body of a function, uses an operand.
  Usage of_argument(const GraphIndex& index, const Node& call, size_t slot) {
    const auto function = std::ranges::find_if(network_.functions, [&](const Function& candidate) {
      return candidate.domain == call.domain && candidate.name == call.op && candidate.overload == call.overload;
    });
    if (function == network_.functions.end()) {
      std::string name = call.inputs[slot];
      while (is_view(index.producer(name))) name = input_of(*index.producer(name), 0);
      return {lowered_.contains(name) ? lowered_.at(name) : OperandRole::Data, &call};
    }
    if (slot >= function->body.inputs.size()) return {};
    if (bodies_.try_emplace(&*function).second && depth_ < Limits().call_depth) {
      ++depth_;
      bodies_[&*function] = of_graph(GraphIndex(function->body));
      --depth_;
    }
    Usage usage = bodies_[&*function][function->body.inputs[slot].name];
    usage.position = -1;
    usage.other.clear();
    return usage;
  }

  const Network& network_;
  const LoweredRoles& lowered_;
  std::map<const Function*, Usages> bodies_;
  int64_t depth_ = 0;
};

/// Whether all that `node` gives goes into sines and cosines, as the angles of a rotary embedding do.
bool gives_angles(const GraphIndex& index, const Node* node) {
  for (int hops = 0; hops < 6 && !node->outputs.empty(); ++hops) {
    const std::vector<const Node*>& readers = index.readers(node->outputs[0]);
    if (readers.empty()) return false;
    node = readers[0];
    if (first_role_is(node, {OperandRole::Angle})) return true;
    if (!is_view(node) && !first_role_is(node, {OperandRole::Joined})) return false;
  }
  return false;
}

/// Whether `usage` scales or shifts an input on its way to the first layer: per colour, or after taking a mean away.
bool normalises_input(const GraphIndex& index, const Tensor& tensor, const Usage& usage) {
  using enum OperandRole;
  if (usage.other.empty()) return false;
  bool centred = false;
  std::string name = usage.other;
  while (const Node* node = index.producer(name)) {
    const bool arithmetic = first_role_is(node, {Added, Factor, Passed}) && !index.is_activation(input_of(*node, 1));
    if (!arithmetic && !is_view(node)) return false;
    centred |= has_operand(*node, Subtracted);
    name = input_of(*node, 0);
  }
  const auto port = std::ranges::find(index.graph().inputs, name, &Port::name);
  const bool image = port != index.graph().inputs.end() && port->shape && port->shape->size() >= 4;
  return (centred && usage.role == Factor) || (image && tensor.size() <= 4);
}

/// Whether `usage` adds to the result of a layer with as many outputs as the tensor has elements.
bool is_layer_bias(const GraphIndex& index, const Tensor& tensor, const Usage& usage) {
  const Node* product = index.producer(usage.other);
  if (usage.role != OperandRole::Added || usage.spread || product == nullptr) return false;
  if (!has_operand(*product, OperandRole::Weight) || has_operand(*product, OperandRole::Bias)) return false;
  const std::vector<Layer> layers = layers_at(index, *product);
  const Tensor* weight = index.stored_behind(input_of(*product, OperandRole::Weight));
  if (layers.empty()) return weight != nullptr && weight->rank() == 1 && tensor.size() == 1;
  return layers[0].plain.empty() || layers[0].outputs == tensor.size();
}

/// Whether it is the scale of 1 or the bias of 0 that an exporter gives a normalisation without either.
bool is_filler(const GraphIndex& index, const Tensor& tensor, const Usage& usage, bool is_exporters_own) {
  if (usage.role != OperandRole::Gain &&
      (usage.role != OperandRole::Bias || has_operand(*usage.node, OperandRole::Weight))) {
    return false;
  }
  // Exporters say GroupNorm as an InstanceNormalization of reshaped groups.
  const bool on_groups = usage.node->op == "InstanceNormalization" &&
                         first_role_is(index.producer(input_of(*usage.node, 0)), {OperandRole::Reshaped});
  return (on_groups || is_exporters_own) && is_filled_with(tensor, usage.role == OperandRole::Gain ? 1 : 0);
}

/// Why a tensor is no parameter; empty if it is one. `is_exporters_own` says that it is a Constant node of a file that
/// has its layers' weights as initializers.
std::string objection(const GraphIndex& index, const Tensor& tensor, const Usage& usage, bool is_exporters_own) {
  if (usage.role == OperandRole::Data || tensor.size() == 0) return "not used as a parameter";
  if (usage.role == OperandRole::Setting) return usage.description();
  const bool elementwise = usage.is_elementwise();
  const bool layer_bias = is_layer_bias(index, tensor, usage);
  if (tensor.size() == 1 && (elementwise || usage.spread) && !layer_bias) return "a scalar";
  if (elementwise && is_exporters_own && !layer_bias) return "a Constant node, in a file that stores its weights apart";
  if (elementwise && (is_mask(tensor) || (usage.role == OperandRole::Joined && is_filled_with(tensor, 0))))
    return "a mask";
  if ((elementwise || usage.role == OperandRole::Table) && is_sinusoid_table(tensor)) {
    return "a fixed table of sines and cosines";
  }
  if (usage.role == OperandRole::Weight ? is_signal_basis(tensor)
                                        : usage.role == OperandRole::Factor && is_signal_window(tensor)) {
    return kSignalFilter;
  }
  if (is_vector(tensor) && gives_angles(index, usage.node)) return "fixed frequencies";
  if (elementwise && normalises_input(index, tensor, usage)) return "normalises the input";
  if (is_filler(index, tensor, usage, is_exporters_own)) return "a filler in a normalisation";
  return "";
}

/// What a command does with its operand number `slot`, a weight, where another is an activation.
OperandRole role_in(const Command& command, size_t slot) {
  if (command.as<Reduce>() != nullptr) return OperandRole::Weight;
  if (const Raster* raster = command.as<Raster>())
    return raster->copies.size() > 1 ? OperandRole::Joined : OperandRole::Table;
  const Map* map = command.as<Map>();
  if (map == nullptr) return OperandRole::Data;
  if (map->op == Op::Add || (map->op == Op::Sub && slot == 0)) return OperandRole::Added;
  return map->op == Op::Mul ? OperandRole::Factor : OperandRole::Data;
}

}  // namespace

std::map<std::string, OperandRole> roles_in_program(const Program& program) {
  const std::vector<bool> weights = weight_values(program);
  std::vector<std::vector<ValueId>> sources(program.values.size());  // the stored tensors that a weight is made of
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    if (weights[id] && !program.values[id].name.empty()) sources[id] = {id};
  }
  std::map<std::string, OperandRole> roles;
  for (const Command& command : program.commands) {
    const std::vector<ValueId> reads = reads_of(command);
    const ValueId written = writes_of(command).front();
    const Map* map = command.as<Map>();
    for (size_t slot = 0; slot < reads.size(); ++slot) {
      const bool is_statistic = map != nullptr && slot == 1 && (map->op == Op::Sub || map->op == Op::Div);
      for (const ValueId source : is_statistic ? std::vector<ValueId>() : sources[reads[slot]]) {
        if (weights[written]) {
          if (std::ranges::count(sources[written], source) == 0) sources[written].push_back(source);
        } else {
          OperandRole& role = roles.try_emplace(program.values[source].name, OperandRole::Data).first->second;
          if (entry_of(role_in(command, slot)) > entry_of(role)) role = role_in(command, slot);
        }
      }
    }
  }
  return roles;
}

WeightUses weight_uses(const Network& network, const GraphIndex& index, const LoweredRoles& lowered) {
  const Graph& graph = network.graph;
  Usages usages = UsageWalk(network, lowered).of_graph(index);
  int64_t lead_of_initializers = 0;  // over Constant nodes, in elements of the layers' weights
  for (const auto& [name, tensor] : graph.initializers) {
    if (usages[name].role != OperandRole::Weight) continue;
    lead_of_initializers += graph.constant_nodes.contains(name) ? -tensor.size() : tensor.size();
  }
  const Names decoding = kBoxesPart.is_built ? box_decoding(index) : Names();
  WeightUses uses;
  for (const auto& [name, tensor] : graph.initializers) {
    if (!is_float(tensor.dtype()) || (kTablesPart.is_built && name.starts_with(kScalingPrefix))) continue;
    const Usage& usage = usages[name];
    const bool is_constant_node = graph.constant_nodes.contains(name);
    std::string reason = objection(index, tensor, usage, is_constant_node && lead_of_initializers > 0);
    if (kBoxesPart.is_built && decoding.contains(name)) reason = "it decodes the boxes";
    if (network.release_pages) network.release_pages(tensor);
    if (reason.empty()) {
      uses[name] = {
          .is_parameter = true,
          .is_bias = usage.role == OperandRole::Bias || (usage.role == OperandRole::Added && is_vector(tensor)),
          .is_layer = usage.role == OperandRole::Weight,
          .is_table = usage.role == OperandRole::Table,
          .position = usage.position,
          .reason = usage.description()};
    } else if (!is_constant_node || tensor.size() > 1) {  // the numbers of formulas would swamp the list
      uses[name].reason = reason;
    }
  }
  return uses;
}

}  // namespace regio
