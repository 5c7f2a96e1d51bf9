#include "geometry/train/weight_uses.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "regio/limits.hpp"

namespace regio {
namespace {

/// What an operand is to its node. Of several uses, the later in this list counts.
enum class WeightSlot : uint8_t { None, Joined, Multiplied, Added, Table, Scale, Bias, Weight, Setting };

struct SlotRow {
  const char* ops;
  const char* slots;  ///< For each operand: w(eight), b(ias), s(cale), ! for a setting that must not move, or a dot.
};

constexpr SlotRow kSlotRows[] = {
    {"Conv ConvTranspose", ".wb"},
    {"DeformConv", ".w.b"},
    {"Gemm", "wwb"},
    {"MatMul Einsum", "wwww"},
    {"LSTM GRU RNN", ".wwb...s"},
    {"LayerNormalization GroupNormalization InstanceNormalization RMSNormalization", ".sb"},
    {"BatchNormalization", ".sb!!"},
    {"PRelu", ".s"},
    {"Attention", "sss!"},
    {"RotaryEmbedding Resize Upsample QuantizeLinear DequantizeLinear Clip Pad Pow Dropout", ".!!!"},
    {"QLinearConv QLinearMatMul Range NonMaxSuppression OneHot", "!!!!!!!!"},
};

/// These show their first operand to their readers, in another arrangement or type.
constexpr const char* kRearrangingOps = "Identity Cast CastLike Transpose Reshape Flatten Squeeze Unsqueeze";
/// What these make of a parameter, and of nothing that varies, is still a parameter.
constexpr const char* kSpreadingOps =
    "Expand Tile Slice Split Gather GatherElements GatherND Resize Upsample Pad QuantizeLinear DequantizeLinear Neg "
    "Exp "
    "Sigmoid Tanh Softplus Softmax Relu Clip Dropout LpNormalization";

struct Usage {
  WeightSlot slot = WeightSlot::None;
  const Node* node = nullptr;
  std::string other;  ///< For Added and Multiplied: the activation.
  int64_t position = -1;
  bool spread = false;  ///< It is repeated or computed with on the way.
};
using Usages = std::unordered_map<std::string, Usage>;

void join(Usage& into, const Usage& more) {
  const int64_t position = std::max(into.position, more.position);
  if (more.slot > into.slot) into = more;
  into.position = position;
}

/// Finds the use of every name of a graph, from the last node to the first.
class UsageWalk {
 public:
  explicit UsageWalk(const Network& network) : network_(network) {}

  Usages of_graph(const GraphIndex& index) {
    Usages usages;
    for (auto placed = index.nodes().rbegin(); placed != index.nodes().rend(); ++placed) {
      const Node& node = *placed->node;
      Usage onward;
      for (const std::string& output : node.outputs) {
        if (usages.contains(output)) join(onward, usages[output]);
      }
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        Usage usage = of_operand(index, node, slot, onward);
        if (usage.slot == WeightSlot::None) continue;
        if (usage.position < 0) usage.position = placed->position;
        join(usages[node.inputs[slot]], usage);
      }
    }
    return usages;
  }

 private:
  Usage of_operand(const GraphIndex& index, const Node& node, size_t slot, Usage onward) {
    if (!node.domain.empty()) return of_argument(node, slot);
    for (const SlotRow& row : kSlotRows) {
      if (slot >= std::string_view(row.slots).size() || row.slots[slot] == '.' || !is_op(&node, row.ops)) continue;
      const char kind = row.slots[slot];
      return {kind == 'w'   ? WeightSlot::Weight
              : kind == 'b' ? WeightSlot::Bias
              : kind == 's' ? WeightSlot::Scale
                            : WeightSlot::Setting,
              &node};
    }
    if (slot == 0 && is_op(&node, kRearrangingOps)) return onward;
    onward.spread = true;
    // A divisor or a subtrahend is a statistic, such as a mean or a deviation.
    if (is_op(&node, "Add Sum Mul Concat") || (slot == 0 && is_op(&node, "Sub Div"))) {
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        if (k == slot || !index.is_activation(node.inputs[k])) continue;
        if (is_op(&node, "Div")) return {};
        const WeightSlot kind = node.op == "Mul"      ? WeightSlot::Multiplied
                                : node.op == "Concat" ? WeightSlot::Joined
                                                      : WeightSlot::Added;
        return {kind, &node, node.inputs[k]};
      }
      return onward;
    }
    if (slot != 0) return {};
    if (is_op(&node, "Gather GatherND") && index.is_activation(input_of(node, 1))) return {WeightSlot::Table, &node};
    return is_op(&node, kSpreadingOps) ? onward : Usage{};
  }

  /// How the body of the function that `call` names uses an argument.
  Usage of_argument(const Node& call, size_t slot) {
    const auto function = std::ranges::find_if(network_.functions, [&](const Function& candidate) {
      return candidate.domain == call.domain && candidate.name == call.op && candidate.overload == call.overload;
    });
    if (function == network_.functions.end() || slot >= function->body.inputs.size()) return {};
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
  std::map<const Function*, Usages> bodies_;
  int64_t depth_ = 0;
};

bool is_vector(const Tensor& tensor) { return tensor.rank() == 0 || std::ranges::max(tensor.shape()) == tensor.size(); }

/// The first elements, enough to recognise a table by without reading a large one into memory.
std::vector<float> leading_elements(const Tensor& tensor, int64_t count = 1 << 16) {
  return tensor.reshaped({tensor.size()}).rows(0, std::min(tensor.size(), count)).to_vector<float>();
}

bool is_filled_with(const Tensor& tensor, float number) {
  return std::ranges::all_of(leading_elements(tensor), [=](float value) { return value == number; });
}

/// It holds a value that stands for minus infinity, or only zeros and one other whole number.
bool is_mask(const Tensor& tensor) {
  float other = 0;
  bool zeros = false;
  bool two_valued = true;
  for (const float value : leading_elements(tensor)) {
    if (!(std::abs(value) < 1e4F)) return true;
    zeros |= value == 0;
    if (value == 0) continue;
    two_valued &= value == std::round(value) && (other == 0 || other == value);
    other = value;
  }
  return two_valued && zeros && (other != 0 || !is_vector(tensor));  // a vector of zeros is a fresh bias
}

/// Its rows are the sines and cosines of multiples of 0, 1, ...
bool is_sinusoid_table(const Tensor& tensor) {
  const int64_t width = tensor.rank() < 2 ? 0 : tensor.shape().back();
  if (width < 2 || tensor.size() < 2 * width) return false;
  const std::vector<float> values = leading_elements(tensor, width + 1);
  const auto near = [&](double number) { return std::abs(values[width] - number) < 4e-3; };  // bfloat16's precision
  return std::all_of(values.begin(), values.end() - 1, [](float value) { return value == 0 || value == 1; }) &&
         (near(std::sin(1.0)) || near(std::cos(1.0)));
}

/// Whether all that `node` gives goes into sines and cosines, as the angles of a rotary embedding do.
bool gives_angles(const GraphIndex& index, const Node* node) {
  for (int hops = 0; hops < 6 && !node->outputs.empty(); ++hops) {
    const std::vector<const Node*>& readers = index.readers(node->outputs[0]);
    if (readers.empty()) return false;
    node = readers[0];
    if (is_op(node, "Sin Cos")) return true;
    if (!is_op(node, kRearrangingOps) && !is_op(node, "Concat")) return false;
  }
  return false;
}

/// Whether `usage` scales or shifts an input on its way to the first layer: per colour, or after taking a mean away.
bool normalises_input(const GraphIndex& index, const Tensor& tensor, const Usage& usage) {
  if (usage.other.empty()) return false;
  bool centred = false;
  std::string name = usage.other;
  while (const Node* node = index.producer(name)) {
    const bool arithmetic = is_op(node, "Add Sub Mul Div") && !index.is_activation(input_of(*node, 1));
    if (!arithmetic && !is_op(node, kRearrangingOps) && !is_op(node, "Resize")) return false;
    centred |= node->op == "Sub";
    name = input_of(*node, 0);
  }
  const auto port = std::ranges::find(index.graph().inputs, name, &Port::name);
  const bool image = port != index.graph().inputs.end() && port->shape && port->shape->size() >= 4;
  return (centred && usage.slot == WeightSlot::Multiplied) || (image && tensor.size() <= 4);
}

/// Whether `usage` adds to the result of a product with as many columns as the tensor has elements.
bool is_product_bias(const GraphIndex& index, const Tensor& tensor, const Usage& usage) {
  const Node* product = index.producer(usage.other);
  if (usage.slot != WeightSlot::Added || usage.spread || !is_op(product, "MatMul")) return false;
  const std::optional<WeightPath> weight = index.weight_behind(input_of(*product, 1));
  return weight && (weight->shape.size() < 2 ? 1 : weight->shape.back()) == tensor.size();
}

/// Why a tensor is no parameter; empty if it is one.
std::string objection(const GraphIndex& index, const Tensor& tensor, const Usage& usage) {
  if (usage.slot == WeightSlot::None || tensor.size() == 0) return "not used as a parameter";
  if (usage.slot == WeightSlot::Setting) return text("a statistic or setting of {}", usage.node->op);
  const bool elementwise = usage.slot <= WeightSlot::Added;
  if (tensor.size() == 1 && (elementwise || usage.spread) && !is_product_bias(index, tensor, usage)) return "a scalar";
  if (elementwise && (is_mask(tensor) || (usage.slot == WeightSlot::Joined && is_filled_with(tensor, 0))))
    return "a mask";
  if (usage.slot <= WeightSlot::Table && is_sinusoid_table(tensor)) return "a fixed table of sines and cosines";
  if (is_vector(tensor) && gives_angles(index, usage.node)) return "fixed frequencies";
  if (elementwise && normalises_input(index, tensor, usage)) return "normalises the input";
  // Exporters say GroupNorm as an InstanceNormalization of reshaped groups, with a scale of 1 and a bias of 0.
  if (usage.node->op == "InstanceNormalization" && is_op(index.producer(input_of(*usage.node, 0)), "Reshape") &&
      is_filled_with(tensor, usage.slot == WeightSlot::Scale ? 1 : 0)) {
    return "a filler in a group normalisation";
  }
  return "";
}

std::string role_text(const Usage& usage) {
  if (usage.slot == WeightSlot::Joined) return "joined to an activation";
  if (usage.slot == WeightSlot::Multiplied) return "multiplies an activation";
  if (usage.slot == WeightSlot::Added) return "added to an activation";
  constexpr const char* kNouns[] = {"table", "scale", "bias", "weight"};
  return text("{} of {}", kNouns[static_cast<int>(usage.slot) - static_cast<int>(WeightSlot::Table)], usage.node->op);
}

}  // namespace

std::map<std::string, WeightUse> weight_uses(const Network& network, const GraphIndex& index) {
  Usages usages = UsageWalk(network).of_graph(index);
  std::map<std::string, WeightUse> uses;
  for (const auto& [name, tensor] : network.graph.initializers) {
    if (!is_float(tensor.dtype())) continue;
    const Usage& usage = usages[name];
    WeightUse& use = uses[name];
    use.reason = objection(index, tensor, usage);
    if (!use.reason.empty()) continue;
    use = {.is_parameter = true,
           .is_bias = usage.slot == WeightSlot::Bias || (usage.slot == WeightSlot::Added && is_vector(tensor)),
           .is_layer = usage.slot == WeightSlot::Weight,
           .position = usage.position,
           .reason = role_text(usage)};
  }
  return uses;
}

}  // namespace regio
