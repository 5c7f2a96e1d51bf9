#include "tools/libregio/edit/head/detector_edit.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/edit/graph/coded_weight.hpp"
#include "tools/libregio/edit/graph/float_form.hpp"
#include "tools/libregio/edit/head/detector.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// The logit that a new class starts with. Nearly every anchor is background, whose loss would swamp the first steps.
constexpr float kRareLogit = -6;
/// An anchor keeps its box if the old classes' probabilities add up to this, or the new ones' do not.
constexpr float kNotable = 0.05F;

/// It reads the graph as it was, from a copy.
class ClassBranch {
 public:
  ClassBranch(TunedNetwork& tuned, const HeadEdit& edit, const ConstantOf& old_values)
      : tuned_(tuned), before_(tuned.network.graph), index_(before_), edit_(edit), old_values_(old_values) {}

  EditedHead add() {
    const std::optional<Detector> detector = find_detector(index_, edit_.output);
    const auto is_known = [&](int64_t source) { return source >= 0 && source <= detector->classes(); };
    if (!detector || std::ssize(edit_.order) != edit_.classes || !std::ranges::all_of(edit_.order, is_known))
      fail("output \"{}\" is not that of a detector with such classes", edit_.output);
    const Tensor bias(DType::Float32, {edit_.classes});
    for (int64_t row = 0; row < edit_.classes; ++row) bias.values<float>()[row] = edit_.order[row] > 0 ? 0 : kRareLogit;
    const std::string logits =
        with_old_logits(detector->logits, branch(detector->of_classes, detector->of_boxes, bias));
    const std::string scores = list_.add("Sigmoid", {logits});
    const std::string joined = list_.add("Concat", {boxes(*detector, scores), scores}, {{"axis", int64_t{1}}});

    Port& port = *std::ranges::find(tuned_.network.graph.outputs, edit_.output, &Port::name);
    if (port.type == DType::Float16) list_.add("Cast", {joined}, {{"to", static_cast<int64_t>(DType::Float16)}});
    if (port.type != DType::Float16) port.type = DType::Float32;
    if (port.shape && port.shape->size() == 3) (*port.shape)[1] = {kBoxRows + edit_.classes};
    list_.replace(edit_.output);
    return {edit_.output, weights_};
  }

 private:
  BranchDepth depth() const { return static_cast<BranchDepth>(edit_.features); }
  bool has_old_class() const { return std::ranges::max(edit_.order) > 0; }

  std::string as_float(const std::string& name) {
    const auto is_half = [](const auto& weight) { return weight.second.dtype() == DType::Float16; };
    return std::ranges::any_of(before_.initializers, is_half) ? list_.to_float(name) : name;
  }

  std::string stored(const char* stem, const Tensor& value) {
    std::string name = tuned_.unused_name(stem);
    tuned_.set_weight(name, value);
    weights_.insert(name);
    return name;
  }

  std::string convolution(const Layer& like, const std::string& input, const Tensor& weight, const Tensor& bias) {
    const std::string weight_name = stored("head.weight", weight);
    return plain_product(list_, like, *index_.producer(like.node), input, weight_name, stored("head.bias", bias));
  }

  /// [batch, rows, anchors], from a new last layer beside each of `like`. `bias` has one entry for each row.
  std::string branch(const Detector::Branch& like, const Detector::Branch& other, const Tensor& bias) {
    std::vector<std::string> names;
    names.reserve(other.layers.size());
    for (const Layer& layer : other.layers) names.push_back(layer.result);
    const Names shared = index_.needed_for(names);
    names.clear();
    for (const Layer& last : like.layers) {
      const Tensor weight(DType::Float32, with_extent(last.weight.shape, 0, bias.size()));
      const std::string grid = convolution(last, features_of(last, shared), weight, bias.clone());
      names.push_back(list_.reshape(grid, {0, bias.size(), -1}));
    }
    return list_.add("Concat", names, {{"axis", int64_t{2}}});
  }

  /// A correction moves and scales a box in units of its own size. The ELU keeps that size positive.
  std::string boxes(const Detector& detector, const std::string& scores) {
    std::string old = as_float(has_old_class() ? detector.boxes : detector.exported_boxes);
    const bool spares_old = depth() == BranchDepth::CopiesBesideOld;
    if (depth() == BranchDepth::LastLayer || (spares_old && std::ranges::min(edit_.order) > 0)) return old;
    const std::string change = branch(detector.of_boxes, detector.of_classes, Tensor(DType::Float32, {kBoxRows}));
    const std::string sizes = rows_of(old, {2, 3, 2, 3});
    std::string corrected = list_.add("Add", {old, list_.add("Mul", {sizes, list_.add("Elu", {change})})});
    if (!spares_old) return corrected;
    const std::string notable = list_.constant(Tensor::of<float>({}, {kNotable}));
    const auto total = [&](bool of_old) { return list_.add("MatMul", {mask(of_old, {1, edit_.classes}), scores}); };
    const std::string no_old = list_.add("Less", {total(true), notable});
    const std::string gate = list_.add("And", {no_old, list_.add("Less", {notable, total(false)})});
    return list_.add("Where", {gate, corrected, old});
  }

  /// What `layer` reads, or else the same from copies of the layers before it that are not `shared`.
  std::string features_of(const Layer& layer, const Names& shared) {
    const std::optional<Layer> earlier =
        depth() != BranchDepth::LastLayer ? convolution_before(index_, layer.input) : std::nullopt;
    if (!earlier || shared.contains(earlier->result))
      return as_float(float_input(list_, layer, *index_.producer(layer.node)));
    const std::string input = features_of(*earlier, shared);
    const std::string sums = convolution(*earlier, input, weight_of(*earlier), bias_of(*earlier));
    return list_.add("Mul", {sums, list_.add("Sigmoid", {sums})});
  }

  Tensor weight_of(const Layer& layer) const {
    if (!old_values_) return {DType::Float32, layer.weight.shape};
    const std::string& operand = index_.producer(layer.node)->inputs[layer.slot];
    if constexpr (kBuildsIntegerProducts) {
      if (operand == layer.weight.name && layer.weight.quantised)
        return CodedWeight(index_, layer).decoded().reshaped(layer.weight.shape);
    }
    return old_values_(operand).cast(DType::Float32).clone();
  }

  /// A product of integers has its bias in the unit of its sums, or added after it.
  Tensor bias_of(const Layer& layer) const {
    using enum OperandRole;
    const Node& node = *index_.producer(layer.node);
    std::string name = input_of(node, Bias);
    for (const Node* reader : index_.readers(layer.result)) {
      if (first_role_is(reader, {Added}) && !index_.is_activation(input_of(*reader, 1))) name = input_of(*reader, 1);
    }
    if (!old_values_ || name.empty()) return {DType::Float32, {layer.outputs}};
    Tensor bias = old_values_(name).cast(DType::Float32).clone().reshaped({layer.outputs});
    for (const OperandRole role : {InputScale, WeightScale}) {
      if (!has_operand(node, role)) continue;
      const std::vector<float> scales = old_values_(input_of(node, role)).to_vector<float>();
      for (size_t k = 0; float& value : bias.values<float>()) value *= scales[k++ % scales.size()];
    }
    return bias;
  }

  /// 1 for each old class, or for each new one, and 0 for the others.
  std::string mask(bool of_old, const Shape& shape) {
    const Tensor marks(DType::Float32, shape);
    for (size_t row = 0; float& mark : marks.values<float>()) mark = (edit_.order[row++] > 0) == of_old ? 1 : 0;
    return list_.constant(marks);
  }

  std::string rows_of(const std::string& name, const Shape& rows) {
    return list_.add("Gather", {name, list_.extents(rows)}, {{"axis", int64_t{1}}});
  }

  std::string with_old_logits(const std::string& old, const std::string& added) {
    if (!has_old_class()) return added;
    Shape rows = edit_.order;
    for (int64_t& row : rows) row = std::max<int64_t>(row - 1, 0);
    const std::string picked = rows_of(as_float(old), rows);
    return list_.add("Add", {list_.add("Mul", {picked, mask(true, {edit_.classes, 1})}), added});
  }

  TunedNetwork& tuned_;
  const Graph before_;
  const GraphIndex index_;
  const HeadEdit& edit_;
  const ConstantOf& old_values_;
  NodeList list_{tuned_, "head"};
  Names weights_;
};

}  // namespace

EditedHead add_class_branch(TunedNetwork& tuned, const HeadEdit& edit, const ConstantOf& old_values) {
  require_built<kBoxesPart>();
  return ClassBranch(tuned, edit, old_values).add();
}

}  // namespace regio
