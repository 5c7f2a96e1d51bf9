// Small steps that rules of several families share.
#pragma once

#include <limits>

#include "core/arithmetic.hpp"
#include "geometry/rules/families.hpp"

namespace regio::rules {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr uint8_t kVariadic = Operands::kVariadic;

/// Entries [begin, end) of a list.
template <class T>
std::vector<T> part(const std::vector<T>& list, int64_t begin, int64_t end) {
  return {list.begin() + begin, list.begin() + end};
}

/// `list` with one entry replaced.
template <class T>
std::vector<T> with_entry(std::vector<T> list, int64_t position, std::type_identity_t<T> entry) {
  list[position] = std::move(entry);
  return list;
}

/// The axes begin, ... end - 1.
Axes axis_range(int64_t begin, int64_t end);
/// The axes as numbers in [0, rank), in the given order. Refuses repeats.
Axes distinct_axes(const Integers& axes, int64_t rank);
/// Refuses a list whose length is not `count`.
void require_count(const char* name, size_t length, size_t count);

/// An int64 vector.
Value integer_list(Builder& builder, const Integers& list);
Value unsqueeze(Value x, int64_t axis);
/// Entry `position` of an axis, without that axis.
Value pick(Value x, int64_t axis, int64_t position);
/// Joins equally shaped values along a new axis.
Value stack(Values parts, int64_t axis);
/// Consecutive parts of an axis, whose sizes must add up to its extent.
Values split(Value x, int64_t axis, const Integers& sizes);
/// `pick`, keeping the stated type.
Slot entry_of(const Slot& x, int64_t axis, int64_t position);
/// `stack` or `concat` of one or more tensors, keeping the stated type.
Slot joined(const Slots& parts, int64_t axis, bool new_axis);
Value move_axis(Value x, int64_t from, int64_t to);
Value flip(Value x, int64_t axis);
/// `x` with its first axis at `axis` of a tensor of rank `rank`, ready to broadcast.
Value along(Value x, int64_t axis, int64_t rank);
/// 0, 1, ... along one axis of `shape`, ready to broadcast.
Value coordinate(Builder& builder, const Shape& shape, int64_t axis, DType type = DType::Int64);
/// `x` broadcast to `shape`, which must not grow for it.
Value fitted(Value x, const Shape& shape, const char* name);
/// The given entries of an axis: strided copies where they form a few runs, or else a gather.
Value take(Value x, int64_t axis, const Integers& positions);
/// result[i] = x[i, with positions[i] along `axis`].
Value take_along(Value x, Value positions, int64_t axis);
/// Adds zeros before and after each axis; a negative amount crops.
Value pad_with_zeros(Value x, const Integers& before, const Integers& after);

/// `x` in the model's type `type`. float16 and bfloat16 round the value, but not its gradient.
Slot converted(Value x, DType type);
Value is_nan(Value x);
/// The remainder that has the divisor's sign.
Value floor_mod(Value a, const Operand& b);
Value softplus(Value x);
/// x to the power p, without a logarithm where p is simple.
Value power(Value x, double p);
/// The p-th root of a sum of powers. Its gradient at 0 is 0, as that of PyTorch's norms.
Value norm_root(Value total, double p);

/// One over the root of the mean square, which keeps the reduced axes.
Value inverse_rms(Value x, const Axes& axes, double epsilon);

/// A convolution's `group`, checked against its input and weights.
int64_t checked_groups(const Rule& r, Value x, Value w);
/// Conv's sum, without a bias.
Value convolve(const Rule& r, Value x, Value w);
// Whole operators, for the fused ones that extend them.
Value conv(const Rule& r);
Value gemm(const Rule& r);

// Rules that quantised operators end in.
Outputs average_pool_rule(Rule& r);
/// If there is a `rounded`, the input and the hidden state pass through it on their way into products.
Values lstm(const Rule& r, Value (*rounded)(Value));

}  // namespace regio::rules
