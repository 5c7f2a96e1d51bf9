// Custom operators. A rule says which element goes where; the gradient, fusion and threads follow from that.
// See docs/custom-operators.md.
#pragma once

#include <variant>

#include "regio/train_options.hpp"

namespace regio::custom {

/// A coordinate: a constant plus multiples of loops.
class REGIO_API Index {
 public:
  Index(int64_t constant = 0);
  /// The number of points of its loops.
  int64_t extent() const;

 private:
  friend struct Bridge;
  struct State;
  std::shared_ptr<const State> state_;
};
using Indices = std::vector<Index>;

REGIO_API Index operator+(const Index& a, const Index& b);
REGIO_API Index operator-(const Index& a, const Index& b);
REGIO_API Index operator*(const Index& a, int64_t factor);
inline Index operator*(int64_t factor, const Index& a) { return a * factor; }

/// A new loop over [0, extent).
REGIO_API Index loop(int64_t extent);
/// A new loop for each axis.
REGIO_API Indices loops(const Shape& shape);
/// The row-major position of several loops, the first being the most significant.
REGIO_API Index merge(const Indices& digits);

/// One element of a value for each point of some loops.
class REGIO_API Element {
 public:
  /// Only at the points where low <= index < high.
  Element where(const Index& index, int64_t low, int64_t high) const;
  /// With the coordinate of `axis` taken from an integer element. A run fails on a position outside the axis.
  Element indexed(int64_t axis, const Element& position) const;

 private:
  friend struct Bridge;
  Element() = default;
  struct State;
  std::shared_ptr<const State> state_;
};

/// A tensor that the plan will compute. It serves only the call of the rule that got or made it.
class REGIO_API Value {
 public:
  DType dtype() const;
  Shape shape() const;
  /// The element at one coordinate for each axis. A rule in which it can lie outside the tensor is refused.
  Element operator()(const Indices& at) const;
  /// As above, but skips the points that lie outside.
  Element padded(const Indices& at) const;

 private:
  friend struct Bridge;
  Value() = default;
  struct State;
  std::shared_ptr<const State> state_;
};
using Values = std::vector<Value>;

// In the next five, each entry of `out` is one axis of the result: a loop, or a merge of loops.

/// result(out) = source, or 0 at the points that it skips.
REGIO_API Value raster(const Indices& out, const Element& source);
/// result(out) = the sum of x, or of a * b, over the loops of `over`.
REGIO_API Value sum(const Indices& out, const Indices& over, const Element& x);
REGIO_API Value sum(const Indices& out, const Indices& over, const Element& a, const Element& b);
/// Tied extremes share the gradient evenly.
REGIO_API Value max(const Indices& out, const Indices& over, const Element& x);
REGIO_API Value min(const Indices& out, const Indices& over, const Element& x);

/// A number takes the type of the values beside it.
using Operand = std::variant<double, Value>;
/// An elementwise function by name, such as "tanh", "pow" or "select". Operands broadcast as in NumPy.
REGIO_API Value apply(const std::string& function, const std::vector<Operand>& operands);
inline Value operator+(const Operand& a, const Operand& b) { return custom::apply("add", {a, b}); }
inline Value operator-(const Operand& a, const Operand& b) { return custom::apply("sub", {a, b}); }
inline Value operator*(const Operand& a, const Operand& b) { return custom::apply("mul", {a, b}); }
inline Value operator/(const Operand& a, const Operand& b) { return custom::apply("div", {a, b}); }
inline Value operator-(const Value& x) { return custom::apply("neg", {x}); }

REGIO_API Value cast(const Value& x, DType type);
REGIO_API Value reshape(const Value& x, const Shape& shape);
REGIO_API Value concat(const Values& parts, int64_t axis);
/// `x`, as a constant for differentiation.
REGIO_API Value stop_gradient(const Value& x);

/// What a rule sees of its node. An attribute without a fallback is required.
class REGIO_API Node {
 public:
  size_t input_count() const;
  bool has_input(size_t number) const;
  /// float16 and bfloat16 arrive as float32.
  Value input(size_t number) const;
  /// A tensor that the rule supplies, such as a table. It is copied.
  Value constant(const Tensor& tensor) const;

  bool has_attribute(const std::string& name) const;
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {}) const;
  double number(const std::string& name, std::optional<double> fallback = {}) const;
  std::string text(const std::string& name) const;
  std::vector<int64_t> integers(const std::string& name) const;
  std::vector<double> numbers(const std::string& name) const;

 private:
  friend struct Bridge;
  Node() = default;
  struct State;
  std::shared_ptr<const State> state_;
};

/// Gives a node's outputs. It is called whenever a plan is made, possibly on several threads at once, and never while
/// one runs. An Error that it throws gets the node's name.
using Rule = std::function<Values(const Node&)>;

/// `model`, with `rule` for its nodes of this domain ("" for ONNX's own) and operator. The two share their weights.
REGIO_API Model with_operator(const Model& model, const std::string& domain, const std::string& op, Rule rule);

/// For LossOptions::rule. The rule gets the model's output as input 0 and the labels as input 1, and gives one number:
/// the loss of the batch.
REGIO_API std::shared_ptr<const LossRule> as_loss(Rule rule);

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;
using Attributes = std::map<std::string, Attribute>;

/// The outputs of a node with this rule, these inputs and these attributes. It needs no model.
REGIO_API std::vector<Tensor> run(const Rule& rule, const std::vector<Tensor>& inputs,
                                  const Attributes& attributes = {});

/// Compares the gradient that training would use with central differences in float64, for up to 256 elements of each
/// float input. Returns the largest difference as a share of that input's largest gradient; past `tolerance` it throws,
/// naming the element. Keep the inputs small, and away from kinks and ties.
REGIO_API double check_gradients(const Rule& rule, const std::vector<Tensor>& inputs, const Attributes& attributes = {},
                                 double tolerance = 1e-3);

}  // namespace regio::custom
