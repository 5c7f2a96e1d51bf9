// What a rule sees of its node.
#pragma once

#include <string_view>

#include "core/ir/graph.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/rules/run_context.hpp"

namespace regio {

/// What a name of a graph stands for while it is lowered: a tensor, a sequence of tensors, or nothing.
struct Slot {
  Slot() = default;
  Slot(Value tensor) : value(tensor) {}
  Slot(Value tensor, DType stated) : value(tensor), stated_type(stated) {}
  explicit operator bool() const { return value || sequence; }

  Value value;
  /// The type in the model, where the value is float32 and may stand for float16 or bfloat16. A rule that leaves it
  /// out gets that of its first float input.
  std::optional<DType> stated_type;
  /// For quantised integers: the same numbers as floats, which carry the straight-through gradient.
  Value real;
  std::shared_ptr<const std::vector<Slot>> sequence;
};
using Slots = std::vector<Slot>;

/// A rule's results, in the order of the node's outputs.
struct Outputs {
  Outputs(Value value) : slots{value} {}
  Outputs(Slot slot) : slots{std::move(slot)} {}
  Outputs(const Values& values) : slots(values.begin(), values.end()) {}
  Outputs(Slots list) : slots(std::move(list)) {}
  Outputs(std::initializer_list<Slot> list) : slots(list) {}
  Slots slots;
};

using Integers = std::vector<int64_t>;

/// A node's operands and attributes. Each accessor checks what it returns; the node's name is added to any error.
class Rule {
 public:
  /// Lowers a subgraph of the node for the given inputs, and returns its outputs.
  using Inliner = std::function<Slots(const Graph& graph, const Slots& inputs)>;

  Rule(Builder& builder, RunContext& context, const Node& node, int64_t opset, Slots inputs, Inliner inliner);

  Builder& builder() const { return builder_; }
  RunContext& context() const { return context_; }
  const std::string& op() const { return node_.op; }
  /// The version of the node's domain.
  int64_t opset() const { return opset_; }

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool has_input(size_t number) const { return number < inputs_.size() && inputs_[number]; }
  bool has_output(size_t number) const { return number < output_count() && !node_.outputs[number].empty(); }

  const std::string& output_name(size_t number) const { return node_.outputs.at(number); }

  const Slots& slots() const { return inputs_; }
  const Slot& slot(size_t number) const;
  Value input(size_t number) const;
  /// An input whose rank must lie in [least_rank, most_rank].
  Value input(size_t number, int64_t least_rank, int64_t most_rank = kAnyRank) const;
  Value float_input(size_t number, int64_t least_rank = 0, int64_t most_rank = kAnyRank) const;
  Value integer_input(size_t number, int64_t least_rank = 0, int64_t most_rank = kAnyRank) const;
  /// An input that must have this shape.
  Value shaped_input(size_t number, const Shape& shape) const;
  /// An input of one element, with rank 0.
  Value scalar_input(size_t number) const;
  /// Every input; there must be one at least.
  Values inputs() const;
  /// The type that the model gives an input, which may be float16 or bfloat16.
  DType stated_type(size_t number) const;

  // The contents of an input, for shapes and structure. The plan then holds only for these contents.
  Integers integers(size_t number) const;
  int64_t integer(size_t number) const;
  std::vector<double> numbers(size_t number) const;
  double number(size_t number) const;
  /// A list that older opsets give as an attribute and newer ones as an input.
  std::optional<Integers> integers(size_t number, std::string_view attribute) const;

  // An attribute without a fallback is required.
  bool has_attr(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t int_attr(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool bool_attr(std::string_view name, bool fallback = false) const { return int_attr(name, fallback) != 0; }
  double float_attr(std::string_view name, std::optional<double> fallback = {}) const;
  Integers ints_attr(std::string_view name) const;
  Integers ints_attr(std::string_view name, const Integers& fallback) const;
  /// Empty when absent, as is the next.
  std::vector<double> floats_attr(std::string_view name) const;
  std::vector<std::string> strings_attr(std::string_view name) const;
  const std::string& string_attr(std::string_view name) const;
  /// One of `choices`, the first being the default.
  std::string_view choice_attr(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DType type_attr(std::string_view name, std::optional<DType> fallback = {}) const;
  const Tensor& tensor_attr(std::string_view name) const;
  const Graph& graph_attr(std::string_view name) const;

  /// The same node with other operands, and no more of them, for a rule that ends in another's.
  Rule with_inputs(Slots inputs) const { return {builder_, context_, node_, opset_, std::move(inputs), inliner_}; }

  Slots inline_graph(const Graph& graph, const Slots& inputs) const { return inliner_(graph, inputs); }

  static constexpr int64_t kAnyRank = INT64_MAX;

 private:
  template <class T>
  const T& attribute(std::string_view name, const char* kind) const;
  /// Such as `input 1 ("w")`.
  std::string input_label(size_t number) const;

  Builder& builder_;
  RunContext& context_;
  const Node& node_;
  int64_t opset_;
  Slots inputs_;
  Inliner inliner_;
};

inline bool is_half(DType type) { return type == DType::Float16 || type == DType::BFloat16; }
/// The type that tensors of `type` are computed in.
inline DType computed_type(DType type) { return is_half(type) ? DType::Float32 : type; }

}  // namespace regio
