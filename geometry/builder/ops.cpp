#include "geometry/builder/ops.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"
#include "geometry/builder/element.hpp"

namespace regio {
namespace {

/// Coordinates of one element under two shapes, as merges of shared loops; nothing if the shapes' factors interlock.
std::optional<std::pair<Indices, Indices>> common_refinement(const Shape& a, const Shape& b) {
  Indices in_a(a.size());
  Indices in_b(b.size());
  size_t axis_a = 0;
  size_t axis_b = 0;
  while (axis_a < a.size() && axis_b < b.size()) {
    const int64_t left_a = a[axis_a] / in_a[axis_a].extent();
    const int64_t left_b = b[axis_b] / in_b[axis_b].extent();
    const int64_t shared = std::min(left_a, left_b);
    if (std::max(left_a, left_b) % shared != 0) return std::nullopt;
    const Index digit = index(shared);
    in_a[axis_a] = merge({in_a[axis_a], digit});
    in_b[axis_b] = merge({in_b[axis_b], digit});
    axis_a += left_a == shared ? 1 : 0;
    axis_b += left_b == shared ? 1 : 0;
  }
  return std::pair(in_a, in_b);
}

Indices part_of(const Indices& list, int64_t begin, int64_t end) { return {list.begin() + begin, list.begin() + end}; }

/// A flag for each axis of `x`: whether `axes` names it.
std::vector<bool> axis_flags(Value x, const Axes& axes) {
  std::vector<bool> named(x.rank());
  for (const int64_t axis : axes) {
    if (named[normalized_axis(axis, x.rank())]) fail("axes {} name axis {} twice", to_string(axes), axis);
    named[normalized_axis(axis, x.rank())] = true;
  }
  return named;
}

}  // namespace

int64_t normalized_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is outside a tensor of {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent)
      fail("shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return result;
}

Element broadcast_to(Value x, const Indices& out) {
  const Shape shape = x.shape();
  bool fits = shape.size() <= out.size();
  Indices at;
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const Index& coordinate = out[out.size() - shape.size() + axis];
    fits = shape[axis] == 1 || shape[axis] == coordinate.extent();
    at.push_back(shape[axis] == 1 ? Index(0) : coordinate);
  }
  if (!fits) fail("shape {} does not broadcast to {}", to_string(shape), to_string(extents_of(out)));
  return x(at);
}

Indices join(Indices a, const Indices& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Value full(Builder& builder, const Shape& shape, double number, DType type) {
  return expand(builder.scalar(number, type), shape);
}

Value iota(Builder& builder, int64_t count, DType type) {
  if (count > builder.limits().tensor_bytes / 8) fail(ErrorKind::Limit, "a range of {} elements is too large", count);
  return builder.shared_constant(text("iota {} {}", static_cast<int>(type), count), [&] {
    const Tensor numbers(DType::Int64, {count});
    std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), int64_t{0});
    return numbers.cast(type);
  });
}

Value reshape(Value x, const Shape& shape) {
  if (element_count(shape) != x.size()) fail("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
  if (x.size() == 0) return empty_value(x.builder(), x.dtype(), shape);
  if (const auto shared = common_refinement(x.shape(), shape)) return raster(shared->second, x(shared->first));
  return reshape(reshape(x, {x.size()}), shape);
}

Value transpose(Value x, const Axes& order) {
  if (std::ssize(order) != x.rank()) fail("order {} does not fit shape {}", to_string(order), to_string(x.shape()));
  axis_flags(x, order);
  const Indices i = indices(x.shape());
  Indices out;
  for (const int64_t axis : order) out.push_back(i[normalized_axis(axis, x.rank())]);
  return raster(out, x(i));
}

Value expand(Value x, const Shape& shape) {
  const Indices out = indices(shape);
  return raster(out, broadcast_to(x, out));
}

Value slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  axis = normalized_axis(axis, x.rank());
  Indices out = indices(x.shape());
  out[axis] = index(count);
  Indices at = out;
  at[axis] = out[axis] * step + start;
  return raster(out, x(at));
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  axis = normalized_axis(axis, parts.front().rank());
  Shape shape = parts.front().shape();
  shape[axis] = 0;
  std::vector<Piece> pieces;
  for (const Value& part : parts) {
    Shape others = part.shape();
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape) {
      fail("shapes {} and {} differ outside axis {}", to_string(parts.front().shape()), to_string(part.shape()), axis);
    }
    Piece& piece = pieces.emplace_back(whole(part));
    piece.at[axis] = piece.at[axis] + shape[axis];
    shape[axis] = checked_add(shape[axis], part.extent(axis));
  }
  return assemble(shape, pieces);
}

Value gather(Value x, Value positions, int64_t axis) {
  axis = normalized_axis(axis, x.rank());
  Builder& builder = x.builder();
  Indices i = indices(x.shape());
  const Indices p = indices(positions.shape());
  const Indices out = join(join(part_of(i, 0, axis), p), part_of(i, axis + 1, x.rank()));
  if (positions.size() == 1 && !is_float(positions.dtype()) && builder.is_constant(positions)) {
    const int64_t position = builder.evaluate(positions).to_vector<int64_t>().front();
    i[axis] = position < 0 ? position + x.extent(axis) : position;
    if (position >= -x.extent(axis) && position < x.extent(axis)) return raster(out, x(i));  // a free view
  }
  return raster(out, x(i).indexed(axis, positions(p)));
}

Value reduce(Combine combine, Value x, const Axes& axes, bool keep_axes) {
  const std::vector<bool> reduced = axis_flags(x, axes);
  const Indices i = indices(x.shape());
  Indices out;
  Indices over;
  for (size_t axis = 0; axis < i.size(); ++axis) {
    (reduced[axis] ? over : out).push_back(i[axis]);
    if (reduced[axis] && keep_axes) out.emplace_back(0);
  }
  return reduce(combine, out, over, x(i));
}

Value mean(Value x, const Axes& axes, bool keep_axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.extent(axis));
  return sum(x, axes, keep_axes) / count;
}

Value sum_to(Value x, const Shape& shape) {
  if (broadcast_shapes(shape, x.shape()) != x.shape()) {
    fail("shape {} does not broadcast to {}", to_string(shape), to_string(x.shape()));
  }
  const Indices i = indices(x.shape());
  Indices at = part_of(i, x.rank() - std::ssize(shape), x.rank());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) at[axis] = 0;
  }
  return scatter_sum(shape, at, {x(i)});
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0 || a.extent(-1) != b.extent(b.rank() == 1 ? -1 : -2)) {
    fail("cannot multiply shapes {} and {} as matrices", to_string(a.shape()), to_string(b.shape()));
  }
  const auto batch_of = [](Value x) {
    Shape shape = x.shape();
    shape.resize(std::max<int64_t>(x.rank() - 2, 0));
    return shape;
  };
  const Indices batch = indices(broadcast_shapes(batch_of(a), batch_of(b)));
  const Indices row = a.rank() == 1 ? Indices() : Indices{index(a.extent(-2))};
  const Indices column = b.rank() == 1 ? Indices() : Indices{index(b.extent(-1))};
  const Indices k{index(a.extent(-1))};
  return contract(join(join(batch, row), column), k, broadcast_to(a, join(join(batch, row), k)),
                  broadcast_to(b, join(join(batch, k), column)));
}

Value mul(Value x, Value y, int64_t x_num_col_dims, int64_t y_num_col_dims) {
  if (x_num_col_dims < 0 || x_num_col_dims > x.rank() || y_num_col_dims < 0 || y_num_col_dims > y.rank()) {
    fail("cannot split shapes {} and {} after {} and {} axes", to_string(x.shape()), to_string(y.shape()),
         x_num_col_dims, y_num_col_dims);
  }
  const Indices i = indices(x.shape());
  const Indices j = indices(y.shape());
  const Indices rows = part_of(i, 0, x_num_col_dims);
  const Indices inner = part_of(i, x_num_col_dims, x.rank());
  const Indices columns = part_of(j, y_num_col_dims, y.rank());
  const int64_t x_columns = element_count(extents_of(inner));
  const int64_t y_rows = element_count(extents_of(part_of(j, 0, y_num_col_dims)));
  if (x_columns != y_rows) {
    fail("x of shape {} flattens to {} columns, but y of shape {} to {} rows", to_string(x.shape()), x_columns,
         to_string(y.shape()), y_rows);
  }
  const Indices in_y = join(inner, columns);
  return contract(join(rows, columns), inner, x(i), reshape(y, extents_of(in_y))(in_y));
}

Standardized standardize(Value x, const Axes& axes, double epsilon) {
  return standardize_by([axes](Value y) { return mean(y, axes, true); }, x, epsilon);
}

Standardized standardize_by(const std::function<Value(Value)>& average, Value x, double epsilon) {
  const Value center = average(x);
  const Value centered = x - center;
  const Value scale = 1 / sqrt(average(centered * centered) + epsilon);
  const Value y = centered * scale;
  const auto gradient = [=](Value dy) { return Values{(dy - average(dy) - y * average(dy * y)) * scale}; };
  return {with_gradient(y, {x}, gradient), center, scale};
}

}  // namespace regio
