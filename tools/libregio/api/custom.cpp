// The public handles of custom.hpp, over those of the builder.
#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/rules/rule.hpp"
#include "tools/libregio/api/custom_rule.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/loss/terms.hpp"

namespace regio::custom {

/// One call of a rule. Its handles may outlive it, but the builder that they point into need not.
struct Call {
  regio::Rule* node;  ///< Null once the rule has returned.
};
using CallHandle = std::shared_ptr<const Call>;

struct [[gnu::visibility("hidden")]] Index::State {
  regio::Index inner;
};

struct [[gnu::visibility("hidden")]] Element::State {
  CallHandle call;
  regio::Element inner;
};

struct [[gnu::visibility("hidden")]] Value::State {
  CallHandle call;
  regio::Value inner;
};

struct [[gnu::visibility("hidden")]] Node::State {
  CallHandle call;
};

/// Unwraps the operands of one function, which must all belong to one running call, and wraps its result.
struct Bridge {
  CallHandle call;

  static const regio::Index& inner(const Index& index) { return index.state_->inner; }
  static regio::Indices inner(const Indices& list) {
    regio::Indices result;
    for (const Index& index : list) result.push_back(inner(index));
    return result;
  }
  static void assign(Index& index, regio::Index value) {
    index.state_ = std::make_shared<const Index::State>(Index::State{std::move(value)});
  }
  static Index outer(regio::Index value) {
    Index index;
    assign(index, std::move(value));
    return index;
  }

  const regio::Element& inner(const Element& element) { return entered(element.state_).inner; }
  regio::Value inner(const Value& value) { return entered(value.state_).inner; }
  regio::Values inner(const Values& values) {
    regio::Values result;
    for (const Value& value : values) result.push_back(inner(value));
    return result;
  }
  regio::Rule& inner(const Node& node) { return *entered(node.state_).call->node; }

  Element outer(regio::Element element) const { return wrapped<Element>(std::move(element)); }
  Value outer(regio::Value value) const { return wrapped<Value>(value); }
  Node node() const { return wrapped<Node>(); }

 private:
  template <class State>
  const State& entered(const std::shared_ptr<const State>& state) {
    require_built<kCustomPart>();
    if (!state || state->call->node == nullptr || (call && call != state->call)) {
      fail("a value or node was kept from another call of a rule; it serves only the call that got or made it");
    }
    call = state->call;
    return *state;
  }

  template <class Handle, class... Inner>
  Handle wrapped(Inner... contents) const {
    using State = typename Handle::State;
    Handle handle;
    handle.state_ = std::make_shared<const State>(State{call, std::move(contents)...});
    return handle;
  }
};

namespace {

/// The functions that rules may name. The rest of Op serves the engine, and may change.
constexpr Op kPublicFunctions[] = {
    Op::Neg,  Op::Abs,   Op::Sign,  Op::Floor, Op::Ceil,  Op::Round,     Op::Sqrt,    Op::Exp,  Op::Expm1,
    Op::Log,  Op::Log1p, Op::Sin,   Op::Cos,   Op::Tan,   Op::Asin,      Op::Acos,    Op::Atan, Op::Sinh,
    Op::Cosh, Op::Tanh,  Op::Asinh, Op::Acosh, Op::Atanh, Op::Erf,       Op::Sigmoid, Op::Relu, Op::Gelu,
    Op::Not,  Op::Add,   Op::Sub,   Op::Mul,   Op::Div,   Op::Rem,       Op::Pow,     Op::Max,  Op::Min,
    Op::And,  Op::Or,    Op::Xor,   Op::Equal, Op::Less,  Op::LessEqual, Op::Select,  Op::Clamp};

Op function_named(const std::string& name) {
  std::string known;
  for (const Op op : kPublicFunctions) {
    if (name == name_of(op)) return op;
    known += regio::text(" {}", name_of(op));
  }
  fail("there is no function \"{}\"; these are known:{}", name, known);
}

regio::Indices reduced_loops(const Indices& over) {
  regio::Indices loops = Bridge::inner(over);
  if (element_count(extents_of(loops)) != 0 && !covers(loops, extents_of(loops))) {
    fail("each entry of `over` must be a loop of its own, or a merge of such loops");
  }
  return loops;
}

Value reduced(Combine combine, const Indices& out, const Indices& over, const Element& x) {
  Bridge bridge;
  return bridge.outer(reduce(combine, Bridge::inner(out), reduced_loops(over), bridge.inner(x)));
}

}  // namespace

Index::Index(int64_t constant) { Bridge::assign(*this, constant); }
int64_t Index::extent() const { return Bridge::inner(*this).extent(); }
Index operator+(const Index& a, const Index& b) { return Bridge::outer(Bridge::inner(a) + Bridge::inner(b)); }
Index operator-(const Index& a, const Index& b) { return Bridge::outer(Bridge::inner(a) - Bridge::inner(b)); }
Index operator*(const Index& a, int64_t factor) { return Bridge::outer(Bridge::inner(a) * factor); }
Index merge(const Indices& digits) { return Bridge::outer(regio::merge(Bridge::inner(digits))); }

Index loop(int64_t extent) {
  if (extent < 0) fail("a loop cannot have the extent {}", extent);
  return Bridge::outer(index(extent));
}

Indices loops(const Shape& shape) {
  Indices list;
  for (const int64_t extent : shape) list.push_back(loop(extent));
  return list;
}

Element Element::where(const Index& index, int64_t low, int64_t high) const {
  Bridge bridge;
  return bridge.outer(bridge.inner(*this).guard({Guard{Bridge::inner(index), low, high}}));
}

Element Element::indexed(int64_t axis, const Element& position) const {
  Bridge bridge;
  return bridge.outer(bridge.inner(*this).indexed(axis, bridge.inner(position)));
}

DType Value::dtype() const { return Bridge().inner(*this).dtype(); }
Shape Value::shape() const { return Bridge().inner(*this).shape(); }

Element Value::operator()(const Indices& at) const {
  Bridge bridge;
  return bridge.outer(bridge.inner(*this)(Bridge::inner(at)));
}

Element Value::padded(const Indices& at) const {
  Bridge bridge;
  return bridge.outer(bridge.inner(*this).padded(Bridge::inner(at)));
}

Value raster(const Indices& out, const Element& source) {
  Bridge bridge;
  return bridge.outer(regio::raster(Bridge::inner(out), bridge.inner(source)));
}

Value sum(const Indices& out, const Indices& over, const Element& x) { return reduced(Combine::Sum, out, over, x); }
Value max(const Indices& out, const Indices& over, const Element& x) { return reduced(Combine::Max, out, over, x); }
Value min(const Indices& out, const Indices& over, const Element& x) { return reduced(Combine::Min, out, over, x); }

Value sum(const Indices& out, const Indices& over, const Element& a, const Element& b) {
  Bridge bridge;
  return bridge.outer(contract(Bridge::inner(out), reduced_loops(over), bridge.inner(a), bridge.inner(b)));
}

Value apply(const std::string& function, const std::vector<Operand>& operands) {
  const Op op = function_named(function);
  if (std::ssize(operands) != arity(op)) fail("{} takes {} operands, not {}", function, arity(op), operands.size());
  Bridge bridge;
  std::vector<regio::Operand> inner;
  for (const Operand& operand : operands) {
    const Value* value = std::get_if<Value>(&operand);
    inner.push_back(value != nullptr ? regio::Operand(bridge.inner(*value)) : std::get<double>(operand));
  }
  if (!bridge.call) fail("{} needs a value among its operands", function);
  return bridge.outer(regio::apply(op, inner));
}

Value cast(const Value& x, DType type) {
  Bridge bridge;
  return bridge.outer(regio::cast(bridge.inner(x), computed_type(type)));
}

Value reshape(const Value& x, const Shape& shape) {
  Bridge bridge;
  return bridge.outer(regio::reshape(bridge.inner(x), shape));
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty()) fail("concat needs at least one value");
  Bridge bridge;
  return bridge.outer(regio::concat(bridge.inner(parts), axis));
}

Value stop_gradient(const Value& x) {
  Bridge bridge;
  return bridge.outer(regio::stop_gradient(bridge.inner(x)));
}

size_t Node::input_count() const { return Bridge().inner(*this).input_count(); }
bool Node::has_input(size_t number) const { return Bridge().inner(*this).has_input(number); }

Value Node::input(size_t number) const {
  Bridge bridge;
  return bridge.outer(bridge.inner(*this).input(number));
}

Value Node::constant(const Tensor& tensor) const {
  Bridge bridge;
  return bridge.outer(bridge.inner(*this).builder().constant(tensor.cast(computed_type(tensor.dtype())).clone()));
}

bool Node::has_attribute(const std::string& name) const { return Bridge().inner(*this).has_attr(name); }

int64_t Node::integer(const std::string& name, std::optional<int64_t> fallback) const {
  return Bridge().inner(*this).int_attr(name, fallback);
}

double Node::number(const std::string& name, std::optional<double> fallback) const {
  return Bridge().inner(*this).float_attr(name, fallback);
}

std::string Node::text(const std::string& name) const { return Bridge().inner(*this).string_attr(name); }
std::vector<int64_t> Node::integers(const std::string& name) const { return Bridge().inner(*this).ints_attr(name); }

std::vector<double> Node::numbers(const std::string& name) const {
  if (!has_attribute(name)) fail("attribute {} is missing", name);
  return Bridge().inner(*this).floats_attr(name);
}

Model with_operator(const Model& model, const std::string& domain, const std::string& op, Rule rule) {
  require_built<kCustomPart>();
  if (!rule) fail("the rule for {} is empty", op);
  TunedNetwork tuned = model.state()->network->tuned();
  tuned.custom_rules[{domain == "ai.onnx" ? "" : domain, op}] =
      [shared = std::make_shared<const Rule>(std::move(rule))](regio::Rule& node) {
        return lower_custom(*shared, node);
      };
  return edited_model(model, std::move(tuned));
}

std::shared_ptr<const LossRule> as_loss(Rule rule) {
  require_built<kCustomPart>();
  if (!rule) fail("the rule for the loss is empty");
  return std::make_shared<const LossRule>(
      LossRule{[own = std::move(rule)](regio::Rule& node) { return lower_custom(own, node); }});
}

}  // namespace regio::custom

regio::Values regio::lower_custom(const custom::Rule& rule, Rule& node) {
  struct Running {
    std::shared_ptr<custom::Call> call;
    ~Running() { call->node = nullptr; }
  };
  const Running running{std::make_shared<custom::Call>(custom::Call{&node})};
  custom::Bridge bridge{running.call};
  return bridge.inner(rule(bridge.node()));
}
