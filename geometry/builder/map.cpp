// Builds the unary and binary primitives.
#include "core/text.hpp"
#include "geometry/builder/element.hpp"
#include "geometry/builder/idioms.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

bool accepts_type(Op op, DType type) {
  if (type == DType::Float16 || type == DType::BFloat16) return false;
  if (op == Op::Not || (op >= Op::And && op <= Op::ShiftRight)) return !is_float(type);
  return is_float(type) || op < Op::Sqrt || op == Op::Erf || op == Op::Relu || op >= Op::Add;
}

Value emit_map(Op op, DType type, const Indices& out, const std::vector<Element>& operands) {
  Builder& builder = operands.front().value.builder();
  const Shape shape = extents_of(out);
  if (element_count(shape) == 0) return empty_value(builder, type, shape);
  Map map{op, {}, {kNoValue, out}};
  for (const Element& operand : operands) {
    const Element plain = materialized(operand);
    require_inside(plain.at, plain.value.shape(), loops_of(out), {});
    map.operands.push_back({plain.value.id(), plain.at});
  }
  return builder.emit({std::move(map)}, {{type, shape}}).front();
}

/// A constant of 16-bit floats as float32, or else no value. Only a few numbers are converted at once.
Value widened_constant(Value x) {
  constexpr int64_t kFewNumbers = 64;
  const ValueInfo& info = x.builder().program().values[x.id()];
  if (info.role != Role::Constant || (info.type != DType::Float16 && info.type != DType::BFloat16)) return {};
  const std::string name = info.name;
  if (x.size() <= kFewNumbers) return x.builder().constant(info.constant.cast(DType::Float32), name);
  return x.builder().encoded({info.constant}, name);
}

}  // namespace

Value apply(Op op, const Indices& out, const std::vector<Element>& operands) {
  if (std::ssize(operands) != arity(op)) fail("{} takes {} operands, not {}", name_of(op), arity(op), operands.size());
  require_dense(out);
  const DType type = operands.back().value.dtype();
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType expected = op == Op::Select && i == 0 ? DType::Bool : type;
    if (operands[i].value.dtype() != expected) {
      fail("{} needs {} as operand {}, but got {}", name_of(op), to_string(expected), i,
           to_string(operands[i].value.dtype()));
    }
  }
  if (!accepts_type(op, type)) fail("{} is not defined for {}", name_of(op), to_string(type));
  return emit_map(op, is_comparison(op) ? DType::Bool : type, out, operands);
}

Value apply(Op op, const std::vector<Operand>& operands) {
  Value model;  // gives plain numbers their type
  for (size_t i = op == Op::Select ? 1 : 0; i < operands.size() && !model; ++i) model = operands[i].value;
  Builder& builder = (model || operands.empty() ? model : operands.front().value).builder();
  Values values;
  Shape shape;
  for (const Operand& operand : operands) {
    values.push_back(operand.value ? operand.value
                                   : builder.scalar(operand.number, model ? model.dtype() : DType::Float32));
    shape = broadcast_shapes(shape, values.back().shape());
  }
  if (const Value cheaper = values.size() == 2 ? shortcut(op, values[0], values[1]) : Value()) return cheaper;
  const Indices out = indices(shape);
  std::vector<Element> elements;
  for (const Value& value : values) elements.push_back(broadcast_to(value, out));
  return apply(op, out, elements);
}

Value cast(Value x, DType type) {
  if (x.dtype() == type) return x;
  if (const Value wide = type == DType::Float32 ? widened_constant(x) : Value()) return wide;
  const Indices i = indices(x.shape());
  return emit_map(Op::Cast, type, i, {x(i)});
}

}  // namespace regio
