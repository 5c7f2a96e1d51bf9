#include "tools/libregio/recipe/kept_classes.hpp"

#include "tools/libregio/edit/head/head.hpp"

namespace regio {

std::optional<LinearHead> linear_head(const Graph& graph, const std::string& output) {
  const GraphIndex index(graph);
  const std::optional<Head> head = find_head(index, output, true);
  if (!head || head->branches.size() != 1) return std::nullopt;
  const auto& [layer, adder, bias_slot] = head->branches[0];
  const Node& node = *index.producer(layer.node);
  const bool is_in_main_graph = &node >= graph.nodes.data() && &node < graph.nodes.data() + graph.nodes.size();
  const bool is_plain = float_attribute(node, "alpha", 1) == 1 && float_attribute(node, "beta", 1) == 1;
  if (!layer.weight.is_editable() || !is_in_main_graph || !is_plain) return std::nullopt;
  std::string bias = adder.empty() ? input_of(node, OperandRole::Bias) : index.producer(adder)->inputs[bias_slot];
  while (is_view(index.producer(bias))) bias = input_of(*index.producer(bias), 0);
  const Tensor* stored = index.initializer(bias);
  if (!bias.empty() && (stored == nullptr || !is_float(stored->dtype()))) return std::nullopt;
  return LinearHead{layer.input,   layer.weight.name, bias, layer.inputs_first == layer.weight.transposed,
                    layer.outputs, layer.inputs};
}

void find_absent_classes(const LinearHead& head, const Metadata& metadata, const ClassNames& classes,
                         const ClassNames& of_data, KeptClasses& kept) {
  if (of_data.empty() || std::ssize(classes) != head.classes) return;
  kept.grows = kept.old_count < head.classes;
  const ClassNames missing = classes_missing_from(of_data, classes);
  const Names absent(missing.begin(), missing.end());
  const ClassRecord record = absent.empty() ? ClassRecord() : read_class_record(metadata, head.width);
  for (int64_t number = 0; number < kept.old_count; ++number) {
    if (!absent.contains(classes[number])) continue;
    kept.absent.push_back(number);
    if (record.contains(number)) kept.record[number] = record.at(number);
  }
}

}  // namespace regio
