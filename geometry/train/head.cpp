#include "geometry/train/head.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/variable.hpp"
#include "geometry/train/feeds.hpp"
#include "geometry/train/node_list.hpp"
#include "geometry/train/random.hpp"

namespace regio {
namespace {

constexpr const char* kOrderKeepingOps = "Identity Cast Dropout Flatten Squeeze Unsqueeze Reshape";

/// The extents that a Reshape states in the file, or null.
const Tensor* stated_shape(const GraphIndex& index, const Node& reshape) {
  if (const Tensor* stored = index.initializer(input_of(reshape, 1))) return stored;
  const Node* constant = index.producer(input_of(reshape, 1));
  if (!is_op(constant, "Constant") || !constant->attributes.contains("value")) return nullptr;
  return std::get_if<Tensor>(&constant->attributes.at("value"));
}

/// Whether the Reshape still works with another number of classes, or can be made to.
bool note_reshape(const GraphIndex& index, const Node& reshape, Head& head) {
  const Tensor* stated = stated_shape(index, reshape);
  if (stated == nullptr) return false;
  const Shape shape = stated->to_vector<int64_t>();
  if (std::ranges::count(shape, head.classes()) > 0) {
    head.reshapes.push_back(reshape.outputs[0]);
    return true;
  }
  return !shape.empty() && shape.back() <= 0;
}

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

/// Gives an operand of the node that writes `output` a new value: under the weight's old name if nothing else reads it.
std::string replace_operand(TunedNetwork& tuned, const std::string& output, size_t slot, const Tensor& value,
                            const char* stem) {
  const GraphIndex index(tuned.network.graph);
  Node node = *index.producer(output);
  const WeightPath old = *index.weight_behind(node.inputs[slot]);
  std::erase_if(tuned.adapters, [&](const LoraSite& site) { return site.node == output; });
  const Tensor typed = value.cast(index.operand_type(node.inputs[slot]));
  if (old.editable && typed.dtype() == index.initializer(old.name)->dtype()) {
    tuned.set_weight(old.name,
                     old.transposed ? laid_out(typed, {1, 0}).reshaped({typed.shape()[1], typed.shape()[0]}) : typed);
    return old.name;
  }
  std::string name = node.inputs[slot] = tuned.unused_name(stem);
  tuned.set_weight(name, typed);
  tuned.splice(output, {std::move(node)});
  return name;
}

/// Changes the last extent that equals `before`.
void restate_reshape(TunedNetwork& tuned, const std::string& output, int64_t before, int64_t after) {
  const GraphIndex index(tuned.network.graph);
  Node node = *index.producer(output);
  Shape shape = stated_shape(index, node)->to_vector<int64_t>();
  *std::find(shape.rbegin(), shape.rend(), before) = after;
  NodeList list(tuned, "head");
  node.inputs[1] = list.constant(Tensor::of<int64_t>({static_cast<int64_t>(shape.size())}, shape));
  list.nodes.push_back(std::move(node));
  tuned.splice(output, std::move(list.nodes));
}

/// Corrects the declared shape of every output that the head leads to.
void restate_outputs(Graph& graph, const Head& head, int64_t classes) {
  const Names changed = GraphIndex(graph).computed_from({head.layer});
  for (Port& port : graph.outputs) {
    if (!changed.contains(port.name) || !port.shape || port.shape->size() < 2) continue;
    const bool channels_first = head.weight.shape.size() > 2;
    Dimension& dimension = channels_first ? (*port.shape)[1] : port.shape->back();
    if (dimension.extent == head.classes()) dimension.extent = classes;
  }
}

EditedHead resize_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed, const ConstantOf& old_values) {
  const GraphIndex index(tuned.network.graph);
  const std::optional<Head> head = find_head(index, edit.output);
  if (!head) fail("output \"{}\" does not come from a layer that can be replaced; attach a head to it", edit.output);
  Shape shape = head->weight.shape;
  shape[head->class_axis] = edit.classes;
  const Tensor weight = old_values
                            ? grown(old_values(index.producer(head->layer)->inputs[1]), head->class_axis, edit.classes)
                            : fresh_weight(shape, edit.classes, seed);
  std::optional<Tensor> bias;
  if (!head->biased.empty()) {
    const std::string& name = index.producer(head->biased)->inputs[head->bias_slot];
    shape = index.weight_behind(name)->shape;
    const auto axis = static_cast<size_t>(shape.rend() - std::find(shape.rbegin(), shape.rend(), head->classes()) - 1);
    shape[axis] = edit.classes;
    bias = old_values ? grown(old_values(name), axis, edit.classes) : Tensor(DType::Float32, shape);
  }

  EditedHead edited{edit.output, {replace_operand(tuned, head->layer, 1, weight, "head.weight")}};
  if (bias) edited.weights.insert(replace_operand(tuned, head->biased, head->bias_slot, *bias, "head.bias"));
  for (const std::string& reshape : head->reshapes) restate_reshape(tuned, reshape, head->classes(), edit.classes);
  restate_outputs(tuned.network.graph, *head, edit.classes);
  return edited;
}

/// [batch, tokens, features] to [batch, 1 or features, ...]: the mean over the tokens that the model's mask keeps.
std::string token_mean(NodeList& list, const Graph& graph, const std::string& tokens) {
  const Attributes swap_last{{"perm", std::vector<int64_t>{0, 2, 1}}};
  if (std::ranges::count(graph.inputs, "attention_mask", &Port::name) == 0) {
    return list.add("GlobalAveragePool", {list.add("Transpose", {tokens}, swap_last)});
  }
  const std::string mask = list.reshape(list.add("Cast", {"attention_mask"}, {{"to", int64_t{1}}}), {0, 1, -1});
  const std::string total = list.add("MatMul", {mask, tokens});
  return list.add("Div", {total, list.add("MatMul", {mask, list.add("Transpose", {mask}, swap_last)})});
}

EditedHead attach_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed) {
  Graph& graph = tuned.network.graph;
  const Port embedding = port_named(graph.outputs, edit.output, "output");
  NodeList list(tuned, "head");
  std::string x = edit.output;
  if (embedding.type != DType::Float32) x = list.add("Cast", {x}, {{"to", int64_t{1}}});
  if (edit.kind == HeadEdit::Kind::OnTokenMean) x = list.add("Flatten", {token_mean(list, graph, x)});
  if (edit.kind == HeadEdit::Kind::OnSpatialMean) x = list.add("Flatten", {list.add("GlobalAveragePool", {x})});

  const std::string weight = tuned.unused_name("head.weight");
  const std::string bias = tuned.unused_name("head.bias");
  Port logits{tuned.unused_name("logits"), DType::Float32, embedding.shape};
  tuned.set_weight(weight, fresh_weight({edit.features, edit.classes}, edit.classes, seed));
  tuned.set_weight(bias, Tensor(DType::Float32, {edit.classes}));
  const std::string product = list.add("MatMul", {x, weight});
  list.nodes.push_back(make_node("Add", {product, bias}, logits.name));
  tuned.splice(logits.name, std::move(list.nodes));

  if (logits.shape && !logits.shape->empty()) {
    if (edit.kind != HeadEdit::Kind::OnVector) logits.shape->resize(2);
    logits.shape->back() = {edit.classes};
  }
  graph.outputs.insert(graph.outputs.begin(), logits);
  return {logits.name, {weight, bias}};
}

}  // namespace

OutputEnd end_of_output(const GraphIndex& index, const std::string& output) {
  const std::vector<Port>& outputs = index.graph().outputs;
  if (outputs.empty()) fail("the model has no output");
  const std::string& name = output.empty() ? outputs[0].name : port_named(outputs, output, "output").name;
  const Node* node = index.producer(name);
  while (is_op(node, kOrderKeepingOps)) node = index.producer(input_of(*node, 0));
  if (!is_op(node, "Softmax Sigmoid")) return {name, OutputEnd::Activation::None, name};
  return {name, node->op == "Softmax" ? OutputEnd::Activation::Softmax : OutputEnd::Activation::Sigmoid,
          input_of(*node, 0)};
}

std::optional<Head> find_head(const GraphIndex& index, const std::string& output) {
  Head head;
  std::vector<const Node*> reshapes;
  const Node* node = index.producer(output);
  while (!is_op(node, "MatMul Gemm Conv")) {
    size_t onward = 0;
    if (is_op(node, "Add") && head.biased.empty()) {
      onward = index.is_activation(input_of(*node, 0)) ? 0 : 1;
      head.biased = node->outputs[0];
      head.bias_slot = 1 - onward;
    } else if (!is_op(node, kOrderKeepingOps) && !(head.biased.empty() && is_op(node, "Softmax LogSoftmax Sigmoid"))) {
      return std::nullopt;
    }
    if (node->op == "Reshape") reshapes.push_back(node);
    node = index.producer(input_of(*node, onward));
  }

  const std::optional<WeightPath> weight = index.weight_behind(input_of(*node, 1));
  if (!weight || weight->shape.size() < 2 || element_count(weight->shape) == 0) return std::nullopt;
  if (node->op == "Conv" ? int_attribute(*node, "group", 1) != 1 : weight->shape.size() != 2) return std::nullopt;
  head.layer = node->outputs[0];
  head.weight = *weight;
  head.class_axis = node->op == "Conv" || int_attribute(*node, "transB", 0) != 0 ? 0 : 1;
  if (!input_of(*node, 2).empty()) {
    if (!head.biased.empty()) return std::nullopt;
    head.biased = head.layer;
    head.bias_slot = 2;
  }
  if (!head.biased.empty()) {
    const auto bias = index.weight_behind(input_of(*index.producer(head.biased), head.bias_slot));
    if (!bias || bias->shape.empty() || element_count(bias->shape) != head.classes() ||
        std::ranges::count(bias->shape, head.classes()) == 0) {
      return std::nullopt;
    }
  }
  for (const Node* reshape : reshapes) {
    if (!note_reshape(index, *reshape, head)) return std::nullopt;
  }
  return head;
}

EditedHead edit_head(TunedNetwork& tuned, const HeadEdit& edit, uint64_t seed, const ConstantOf& old_values) {
  tuned.head_edits.push_back(edit);
  return edit.kind == HeadEdit::Kind::Resize ? resize_head(tuned, edit, seed, old_values)
                                             : attach_head(tuned, edit, seed);
}

}  // namespace regio
