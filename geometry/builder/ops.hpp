// Array operations, each a line or two of primitives. Axes may count from the end.
#pragma once

#include "geometry/builder/primitives.hpp"

namespace regio {

/// `axis` as a number in [0, rank).
int64_t normalized_axis(int64_t axis, int64_t rank);
/// The shape that both broadcast to.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// `x` under the trailing coordinates of `out`, its axes of extent 1 broadcast.
Element broadcast_to(Value x, const Indices& out);
/// a followed by b.
Indices join(Indices a, const Indices& b);

inline Value operator+(const Operand& a, const Operand& b) { return apply(Op::Add, {a, b}); }
inline Value operator-(const Operand& a, const Operand& b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(const Operand& a, const Operand& b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(const Operand& a, const Operand& b) { return apply(Op::Div, {a, b}); }
inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value exp(Value x) { return apply(Op::Exp, {x}); }
inline Value log(Value x) { return apply(Op::Log, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value tanh(Value x) { return apply(Op::Tanh, {x}); }
inline Value sigmoid(Value x) { return apply(Op::Sigmoid, {x}); }
inline Value relu(Value x) { return apply(Op::Relu, {x}); }
inline Value maximum(const Operand& a, const Operand& b) { return apply(Op::Max, {a, b}); }
inline Value minimum(const Operand& a, const Operand& b) { return apply(Op::Min, {a, b}); }
inline Value equal(const Operand& a, const Operand& b) { return apply(Op::Equal, {a, b}); }
inline Value less(const Operand& a, const Operand& b) { return apply(Op::Less, {a, b}); }
inline Value less_equal(const Operand& a, const Operand& b) { return apply(Op::LessEqual, {a, b}); }
inline Value logical_not(Value x) { return apply(Op::Not, {x}); }
inline Value logical_and(Value a, Value b) { return apply(Op::And, {a, b}); }
inline Value logical_or(Value a, Value b) { return apply(Op::Or, {a, b}); }
inline Value select(Value condition, const Operand& a, const Operand& b) {
  return apply(Op::Select, {condition, a, b});
}
/// Its gradient is 0 at the bounds, as that of PyTorch's hardtanh and ReLU6.
inline Value clamp(Value x, const Operand& low, const Operand& high) { return apply(Op::Clamp, {x, low, high}); }

Value full(Builder& builder, const Shape& shape, double number, DType type = DType::Float32);
/// 0, 1, ... count - 1.
Value iota(Builder& builder, int64_t count, DType type = DType::Int64);
Value reshape(Value x, const Shape& shape);
/// Axis k of the result is axis order[k] of `x`.
Value transpose(Value x, const Axes& order);
Value expand(Value x, const Shape& shape);
/// Entries start, start + step, ... of an axis, `count` in all.
Value slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Value concat(const Values& parts, int64_t axis);
/// NumPy's take: `axis` is replaced by the axes of `positions`.
Value gather(Value x, Value positions, int64_t axis);

Value reduce(Combine combine, Value x, const Axes& axes, bool keep_axes);
inline Value sum(Value x, const Axes& axes, bool keep_axes) { return reduce(Combine::Sum, x, axes, keep_axes); }
Value mean(Value x, const Axes& axes, bool keep_axes);
/// Sums away the axes along which a value of `shape` was broadcast to `x`.
Value sum_to(Value x, const Shape& shape);

/// NumPy's matmul.
Value matmul(Value a, Value b);
/// The product of `x` and `y` as matrices whose rows are their first `x_num_col_dims` and `y_num_col_dims` axes.
/// The result has x's leading and y's trailing axes.
Value mul(Value x, Value y, int64_t x_num_col_dims, int64_t y_num_col_dims);

Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);

struct Standardized {
  Value value;  ///< (x - mean) * inverse_deviation.
  Value mean;   ///< Keeps the reduced axes, as does the next.
  Value inverse_deviation;
};
Standardized standardize(Value x, const Axes& axes, double epsilon);
/// With means that `average` takes, in a shape that broadcasts against `x`.
Standardized standardize_by(const std::function<Value(Value)>& average, Value x, double epsilon);

}  // namespace regio
