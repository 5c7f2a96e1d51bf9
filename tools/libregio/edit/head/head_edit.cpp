#include "tools/libregio/edit/head/head_edit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/ir/program.hpp"
#include "core/parts.hpp"
#include "tools/libregio/edit/graph/coded_weight.hpp"
#include "tools/libregio/edit/graph/float_form.hpp"
#include "tools/libregio/edit/graph/scaling.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/edit/head/detector_edit.hpp"
#include "tools/libregio/edit/head/head.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {
namespace {

/// Small, so that a new head's first gradients do not disturb the pretrained layers.
Tensor fresh_weight(const Shape& shape, int64_t classes, uint64_t seed) {
  Tensor weight(DType::Float32, shape);
  Random(seed, Draw::Head).fill(weight.values<float>(), 0.1 / std::sqrt(weight.size() / classes));
  return weight;
}

/// `old` with `classes` entries along `axis`. The added ones are the mean of the others, so they start as no favourite.
Tensor grown(const Tensor& old, size_t axis, int64_t classes) {
  Shape shape = old.shape();
  const int64_t known = std::exchange(shape[axis], classes);
  const int64_t inner = element_count(Shape(shape.begin() + axis + 1, shape.end()));
  const std::vector<double> source = old.to_vector<double>();
  Tensor result(DType::Float64, shape);
  const std::span<double> target = result.values<double>();
  for (int64_t line = 0; line < old.size() / known; ++line) {
    const auto at = [&](int64_t count, int64_t k) { return (line / inner * count + k) * inner + line % inner; };
    double total = 0;
    for (int64_t k = 0; k < known; ++k) total += target[at(classes, k)] = source[at(known, k)];
    for (int64_t k = known; k < classes; ++k) target[at(classes, k)] = total / known;
  }
  return result;
}

/// Gives a head other classes. It reads the graph as it was, from a copy.
class HeadResizer {
 public:
  HeadResizer(TunedNetwork& tuned, int64_t classes, uint64_t seed, const ConstantOf& old_values)
      : tuned_(tuned),
        before_(tuned.network.graph),
        index_(before_),
        classes_(classes),
        seed_(seed),
        old_values_(old_values) {}

  EditedHead resize(const std::string& output) {
    const std::optional<Head> head = find_head(index_, output, true);
    if (!head) fail("output \"{}\" does not come from a layer that can be replaced; attach a head to it", output);
    for (const std::string& name : head->tail) rewrite_tail_node(*index_.producer(name), head->classes());
    const Tensor& first = *index_.initializer(head->branches[0].layer.weight.name);
    for (const Head::Branch& branch : head->branches) {
      // Copies of one head start alike, and so go on training as one.
      if (is_built("If") && !are_identical(*index_.initializer(branch.layer.weight.name), first)) ++seed_;
      replace_layer(branch.layer);
      tuned_.drop_adapters([&](const LoraSite& site) { return site.node == branch.layer.node; });
      if (!branch.adder.empty()) replace_added_bias(branch);
    }
    restate_outputs(*head);
    return {output, weights_};
  }

 private:
  /// As the node sees it, in floats.
  Tensor old_weight(const Layer& layer, const Node& node) const {
    if (!decodes(node)) return old_values_(node.inputs[layer.slot]);
    if constexpr (!kBuildsIntegerProducts) fail(ErrorKind::Unsupported, "this reduced build has no quantised operator");
    const Tensor matrix = CodedWeight(index_, layer).decoded();
    return layer.inputs_first ? transposed(matrix) : matrix.reshaped(layer.weight.shape);
  }

  Tensor new_weight(const Layer& layer, const Node& node) {
    const size_t axis = layer.inputs_first ? 1 : 0;
    if (!old_values_) return fresh_weight(with_extent(layer.weight.shape, axis, classes_), classes_, seed_);
    Tensor old = old_weight(layer, node);
    for (LoraSite site : tuned_.adapters) {  // the old classes are those of the layer with its adapter
      if (site.node != layer.node) continue;
      site.weight.transposed = false;
      old = merged_weight(site, old, before_.initializers.at(site.down()), before_.initializers.at(site.up()));
    }
    return grown(old, axis, classes_);
  }

  /// `shape` is the old bias's, with the old number of classes on one axis. Integers count in `units`.
  Tensor new_bias(const std::string& old, Shape shape, const std::vector<double>& units = {1}, double zero = 0) const {
    const int64_t before = element_count(shape);
    const size_t axis = shape.rend() - std::find(shape.rbegin(), shape.rend(), before) - 1;
    if (old_values_) {
      std::vector<double> values = old_values_(old).to_vector<double>();
      for (size_t k = 0; k < values.size(); ++k) values[k] = (values[k] - zero) * units[k % units.size()];
      return grown(Tensor::of(shape, values), axis, classes_);
    }
    shape[axis] = classes_;
    return {DType::Float32, shape};
  }

  static bool decodes(const Node& node) {
    return operands_of(node)->slot_of(OperandRole::WeightZero) != std::string::npos;
  }

  std::vector<double> stored_numbers(const std::string& name, double otherwise) const {
    const Tensor* stored = index_.stored_behind(name);
    return stored != nullptr && stored->size() > 0 ? stored->to_vector<double>() : std::vector{otherwise};
  }

  /// Stores the value for an operand: under the old weight's name if nothing else reads that. Gives the operand's name.
  std::string store(const std::string& operand, const Tensor& value, DType type, const char* stem) {
    const std::optional<WeightPath> old = index_.weight_behind(operand);
    const Tensor typed = value.cast(old && !old->quantised ? old->type : type);
    const bool in_place = old && old->is_editable() && typed.dtype() == index_.initializer(old->name)->dtype();
    const std::string name = in_place ? old->name : tuned_.unused_name(stem);
    tuned_.set_weight(name, in_place && old->transposed ? transposed(typed) : typed);
    weights_.insert(name);
    return in_place ? operand : name;
  }

  void replace_layer(const Layer& layer) {
    using enum OperandRole;
    const Node& old = *index_.producer(layer.node);
    const DType type = layer.weight.type;
    const std::string weight = store(old.inputs[layer.slot], new_weight(layer, old), type, "head.weight");
    std::string bias = input_of(old, Bias);
    if (!bias.empty()) {
      const WeightPath path = *index_.weight_behind(bias);
      std::vector<double> units{1};
      if (decodes(old) && path.quantised) {  // it counts in the unit of the product's sums
        units = stored_numbers(input_of(old, WeightScale), 1);
        for (double& unit : units) unit *= stored_numbers(input_of(old, InputScale), 1)[0];
      }
      const Tensor value = new_bias(bias, path.shape, units);
      bias = store(bias, value, type, "head.bias");
    }
    NodeList list(tuned_, "head");
    if (decodes(old)) {
      Node plain = old;
      if (plain.attributes.contains("alpha")) plain.attributes["beta"] = plain.attributes["alpha"];
      plain_product(list, layer, plain, float_input(list, layer, old), weight, bias);
      return list.replace(layer.result);
    }
    Node node = old;
    node.inputs[layer.slot] = weight;
    if (!bias.empty()) node.inputs[operands_of(old)->slot_of(Bias)] = bias;
    if (node.inputs != old.inputs) tuned_.splice(layer.node, {node});
  }

  void replace_added_bias(const Head::Branch& branch) {
    const Node& old = *index_.producer(branch.adder);
    const std::string& operand = old.inputs[branch.bias_slot];
    const Layer& layer = branch.layer;
    Shape shape(layer.convolves() ? layer.weight.shape.size() - 1 : 1, 1);  // for one that is reshaped on its way
    shape[0] = layer.outputs;
    const std::optional<WeightPath> path = index_.weight_behind(operand);
    if (path && !path->shape.empty()) shape = path->shape;
    const bool coded = role_of(old, branch.bias_slot + 1) == OperandRole::InputScale;
    const Tensor value = coded ? new_bias(operand, shape, stored_numbers(input_of(old, branch.bias_slot + 1), 1),
                                          stored_numbers(input_of(old, branch.bias_slot + 2), 0)[0])
                               : new_bias(operand, shape);
    const std::string bias = store(operand, value, layer.weight.type, "head.bias");
    if (bias == operand) return;
    const std::string& scores =
        *std::ranges::find_if(old.inputs, [&](const auto& name) { return index_.is_activation(name); });
    tuned_.splice(branch.adder, {make_node("Add", {scores, bias}, branch.adder)});
  }

  /// The ranges that a quantiser or a scaling measured do not hold for new scores, so these stay as they are.
  void rewrite_tail_node(const Node& old, int64_t old_classes) {
    using enum OperandRole;
    if (role_of(old, 0) == Rounded || is_scaling(&old))
      return tuned_.splice(old.outputs[0], {make_node("Identity", {old.inputs[0]}, old.outputs[0])});
    if (has_operand(old, ResultScale)) {
      Node plain = make_node(std::string(operands_of(old)->plain_operator()), {}, old.outputs[0]);
      std::ranges::copy_if(old.inputs, std::back_inserter(plain.inputs),
                           [&](const auto& name) { return index_.is_activation(name); });
      if (old.attributes.contains("axis")) plain.attributes["axis"] = old.attributes.at("axis");
      return tuned_.splice(old.outputs[0], {plain});
    }
    if (has_operand(old, Extents)) restate_extent(old, operands_of(old)->slot_of(Extents), old_classes);
  }

  /// Changes the last extent that equals `before`, in a stored shape or in a stored piece of a joined one.
  bool restate_extent(Node node, size_t slot, int64_t before, int depth = 0) {
    const Node* pieces = index_.producer(node.inputs[slot]);
    const Tensor* stated = index_.stored_behind(node.inputs[slot]);
    if (stated == nullptr) {
      const bool is_joined = first_role_is(pieces, {OperandRole::Joined}) && index_.is_read_once(node.inputs[slot]);
      for (size_t piece = is_joined && depth == 0 ? pieces->inputs.size() : 0; piece > 0; --piece) {
        if (restate_extent(*pieces, piece - 1, before, depth + 1)) return true;
      }
      return false;
    }
    Shape shape = stated->to_vector<int64_t>();
    const auto extent = std::find(shape.rbegin(), shape.rend(), before);
    if (extent == shape.rend()) return false;
    *extent = classes_;
    NodeList list(tuned_, "head");
    node.inputs[slot] = list.extents(shape);
    list.nodes.push_back(node);
    list.replace(node.outputs[0]);
    return true;
  }

  /// Corrects the declared shape of every output that the head leads to. What could be either is left open.
  void restate_outputs(const Head& head) {
    Names scores;
    for (const Head::Branch& branch : head.branches) scores.insert(branch.layer.node);
    const Names changed = index_.computed_from(scores);
    for (Port& port : tuned_.network.graph.outputs) {
      const bool was_rounded = port.type && !is_float(*port.type) && element_bytes(*port.type) == 1;
      if (was_rounded && (std::ranges::count(head.tail, port.name) > 0 || scores.contains(port.name)))
        port.type = head.branches[0].layer.weight.type;
      if (!changed.contains(port.name) || !port.shape || port.shape->size() < 2) continue;
      const std::span<Dimension> dimensions = std::span(*port.shape).subspan(1);
      const bool is_plain = std::ranges::count(dimensions, head.classes(), &Dimension::extent) == 1;
      for (Dimension& dimension : dimensions) {
        if (dimension.extent == head.classes()) dimension.extent = is_plain ? classes_ : -1;
      }
    }
  }

  TunedNetwork& tuned_;
  const Graph before_;
  const GraphIndex index_;
  int64_t classes_;
  uint64_t seed_;
  const ConstantOf& old_values_;
  Names weights_;
};

EditedHead attach_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed) {
  Graph& graph = tuned.network.graph;
  const Port embedding = port_named(graph.outputs, edit.output, "output");
  NodeList list(tuned, "head");
  std::string x = edit.output;
  if (embedding.type != DType::Float32) x = list.to_float(x);
  if (!edit.order.empty()) x = list.add("Transpose", {x}, {{"perm", edit.order}});
  if (edit.kind == HeadEdit::Kind::OnSpatialMean) {
    x = list.add("Flatten", {list.add("GlobalAveragePool", {x})});
  } else if (edit.kind != HeadEdit::Kind::OnVector) {
    x = pooled_tokens(list, graph, x, edit.kind);
  }

  const std::string weight = tuned.unused_name("head.weight");
  const std::string bias = tuned.unused_name("head.bias");
  Port logits{tuned.unused_name("logits"), DType::Float32, embedding.shape};
  tuned.set_weight(weight, fresh_weight({edit.features, edit.classes}, edit.classes, seed));
  tuned.set_weight(bias, Tensor(DType::Float32, {edit.classes}));
  const std::string product = list.add("MatMul", {x, weight});
  list.nodes.push_back(make_node("Add", {product, bias}, logits.name));
  list.replace(logits.name);

  if (logits.shape && !logits.shape->empty()) {
    for (size_t axis = 0; axis < edit.order.size() && edit.order.size() == logits.shape->size(); ++axis) {
      (*logits.shape)[axis] = embedding.shape->at(edit.order[axis]);
    }
    if (edit.kind != HeadEdit::Kind::OnVector) logits.shape->resize(2);
    logits.shape->back() = {edit.classes};
  }
  graph.outputs.insert(graph.outputs.begin(), logits);
  return {logits.name, {weight, bias}};
}

}  // namespace

EditedHead edit_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed, const ConstantOf& old_values) {
  tuned.head_edits.push_back(edit);
  if constexpr (kFoldersPart.is_built) {
    tuned.network.metadata.erase(kFolderClassesKey);
    if (!old_values) tuned.network.metadata.erase(kProblemTypeKey);
  }
  if (edit.kind == HeadEdit::Kind::OnAnchors) return add_class_branch(tuned, edit, old_values);
  if (edit.kind != HeadEdit::Kind::Resize) return attach_head(tuned, edit, seed);
  return HeadResizer(tuned, edit.classes, seed, old_values).resize(edit.output);
}

}  // namespace regio
