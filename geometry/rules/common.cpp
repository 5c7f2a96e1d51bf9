#include "geometry/rules/common.hpp"

#include <algorithm>
#include <numeric>

#include "core/convert.hpp"

namespace regio::rules {

Axes axis_range(int64_t begin, int64_t end) {
  Axes axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes distinct_axes(const Integers& axes, int64_t rank) {
  Axes result;
  for (const int64_t given : axes) {
    const int64_t axis = normalized_axis(given, rank);
    if (std::count(result.begin(), result.end(), axis) != 0) fail("axes = {} repeats axis {}", to_string(axes), axis);
    result.push_back(axis);
  }
  return result;
}

void require_count(const char* name, size_t length, size_t count) {
  if (length != count) fail("{} must have {} entries, but has {}", name, count, length);
}

Value integer_list(Builder& builder, const Integers& list) {
  return builder.constant(Tensor::of({std::ssize(list)}, list));
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalized_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value pick(Value x, int64_t axis, int64_t position) {
  axis = normalized_axis(axis, x.rank());
  Indices out = indices(x.shape());
  const Element source = x(with_entry(out, axis, position));
  out.erase(out.begin() + axis);
  return raster(out, source);
}

Value stack(Values parts, int64_t axis) {
  for (Value& value : parts) value = unsqueeze(value, axis);
  return concat(parts, axis);
}

Values split(Value x, int64_t axis, const Integers& sizes) {
  const int64_t extent = x.extent(axis);
  Values parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > extent - start) break;
    parts.push_back(slice(x, axis, start, size));
    start += size;
  }
  if (start != extent || parts.size() != sizes.size()) {
    fail("split = {} must add up to {}, the extent of axis {}", to_string(sizes), extent, axis);
  }
  return parts;
}

Slot entry_of(const Slot& x, int64_t axis, int64_t position) {
  return {pick(x.value, axis, position), x.stated_type.value_or(x.value.dtype())};
}

Slot joined(const Slots& parts, int64_t axis, bool new_axis) {
  Values values;
  for (const Slot& slot : parts) {
    if (!slot.value) fail("only tensors can be joined");
    values.push_back(slot.value);
  }
  return {new_axis ? stack(values, axis) : concat(values, axis), parts[0].stated_type.value_or(values[0].dtype())};
}

Value move_axis(Value x, int64_t from, int64_t to) {
  from = normalized_axis(from, x.rank());
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalized_axis(to, x.rank()), from);
  return transpose(x, order);
}

Value flip(Value x, int64_t axis) {
  const int64_t extent = x.extent(axis);
  return extent < 2 ? x : slice(x, axis, extent - 1, extent, -1);
}

Value along(Value x, int64_t axis, int64_t rank) {
  if (axis + x.rank() > rank) fail("shape {} does not fit at axis {} of rank {}", to_string(x.shape()), axis, rank);
  Shape shape = x.shape();
  shape.resize(rank - axis, 1);
  return reshape(x, shape);
}

Value coordinate(Builder& builder, const Shape& shape, int64_t axis, DType type) {
  return along(iota(builder, shape[axis], type), axis, std::ssize(shape));
}

Value fitted(Value x, const Shape& shape, const char* name) {
  const Shape own = x.shape();
  const auto fits = [](int64_t extent, int64_t target) { return extent == target || extent == 1; };
  if (own.size() > shape.size() || !std::equal(own.rbegin(), own.rend(), shape.rbegin(), fits)) {
    fail("{} has shape {}, which does not broadcast to {}", name, to_string(own), to_string(shape));
  }
  return own == shape ? x : expand(x, shape);
}

Value take(Value x, int64_t axis, const Integers& positions) {
  const int64_t count = std::ssize(positions);
  const int64_t extent = x.extent(axis);
  if (count == 0) return slice(x, axis, 0, 0);
  const Indices i = indices(x.shape());

  const int64_t repeats = extent > 0 && count % extent == 0 ? count / extent : 0;
  bool repeats_each = repeats > 0;
  for (int64_t k = 0; repeats_each && k < count; ++k) repeats_each = positions[k] == k / repeats;
  if (repeats_each) return repeats == 1 ? x : raster(with_entry(i, axis, merge({i[axis], index(repeats)})), x(i));

  constexpr size_t kMostRuns = 8;
  std::vector<Piece> runs;
  for (int64_t begin = 0, end = 0; begin < count; begin = end) {
    if (runs.size() == kMostRuns) return gather(x, integer_list(x.builder(), positions), axis);
    const int64_t step = begin + 1 < count ? positions[begin + 1] - positions[begin] : 0;
    for (end = begin + 1; end < count && positions[end] - positions[end - 1] == step;) ++end;
    const Index j = index(end - begin);
    runs.push_back({x(with_entry(i, axis, positions[begin] + j * step)), with_entry(i, axis, begin + j)});
  }
  return assemble(with_entry(x.shape(), axis, count), runs);
}

Value take_along(Value x, Value positions, int64_t axis) {
  const Indices i = indices(positions.shape());
  return raster(i, x(with_entry(i, axis, 0)).indexed(axis, positions(i)));
}

Value pad_with_zeros(Value x, const Integers& before, const Integers& after) {
  Indices out;
  Indices at;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    out.push_back(index(checked_add(x.extent(axis), checked_add(before[axis], after[axis]))));
    at.push_back(out.back() - before[axis]);
  }
  return raster(out, x.padded(at));
}

Slot converted(Value x, DType type) {
  if (!is_half(type)) return {cast(x, type), type};
  const Value rounded = cast(cast(x, type), DType::Float32);
  if (!is_float(x.dtype())) return {rounded, type};
  return {with_gradient(rounded, {x}, [x](Value dy) { return Values{cast(dy, x.dtype())}; }), type};
}

Value is_nan(Value x) { return logical_not(equal(x, x)); }

Value floor_mod(Value a, const Operand& b) {
  const Value rest = apply(Op::Rem, {a, b});
  if (is_unsigned(a.dtype())) return rest;
  const Value divisor = b.value ? b.value : a.builder().scalar(b.number, a.dtype());
  const Value signs_differ = apply(Op::Xor, {less(rest, 0), less(divisor, 0)});
  return select(logical_and(signs_differ, logical_not(equal(rest, 0))), rest + divisor, rest);
}

Value softplus(Value x) {
  const Value y = relu(x) + apply(Op::Log1p, {exp(-abs(x))});
  return with_gradient(y, {x}, [x](Value dy) { return Values{dy * sigmoid(x)}; });
}

Value power(Value x, double p) {
  if (p == 1) return x;
  if (p == 2) return x * x;
  if (p == 3) return x * x * x;
  if (p == 0.5) return sqrt(x);
  if (p == -1) return 1 / x;
  return apply(Op::Pow, {x, p});
}

Value norm_root(Value total, double p) {
  if (p == 1) return total;
  const Value is_zero = equal(total, 0);
  return select(is_zero, 0, power(select(is_zero, 1, total), 1 / p));
}

Value inverse_rms(Value x, const Axes& axes, double epsilon) { return 1 / sqrt(mean(x * x, axes, true) + epsilon); }

}  // namespace regio::rules
