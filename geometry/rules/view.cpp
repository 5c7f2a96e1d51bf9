// Operators that only say which element goes where.
#include <algorithm>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

Integers required_list(const Rule& r, size_t number, const char* name) {
  std::optional<Integers> list = r.integers(number, name);
  if (!list) fail("{} (input {}) is required, but missing", name, number);
  return *list;
}

Outputs identity_rule(Rule& r) { return r.input_count() == 1 ? r.slots()[0] : r.slot(0); }

Outputs reshape_rule(Rule& r) {
  const Value x = r.input(0);
  const Shape given = r.integers(1);
  const auto refuse = [&] { fail("cannot reshape {} to {}", to_string(x.shape()), to_string(given)); };
  Shape shape = given;
  int64_t inferred = -1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && !r.bool_attr("allowzero")) {
      if (axis >= x.rank()) refuse();
      shape[axis] = x.extent(axis);
    } else if (shape[axis] < 0) {
      if (shape[axis] != -1 || inferred >= 0) refuse();
      inferred = axis;
      shape[axis] = 1;
    }
  }
  if (inferred >= 0) {
    if (element_count(shape) == 0) refuse();
    shape[inferred] = x.size() / element_count(shape);
  }
  if (element_count(shape) != x.size()) refuse();
  return reshape(x, shape);
}

Outputs flatten_rule(Rule& r) {
  const Value x = r.input(0);
  const int64_t given = r.int_attr("axis", 1);
  const int64_t axis = given == x.rank() ? given : normalized_axis(given, x.rank());
  return reshape(x, {element_count(part(x.shape(), 0, axis)), element_count(part(x.shape(), axis, x.rank()))});
}

Outputs squeeze_rule(Rule& r) {
  const Value x = r.input(0);
  const Axes axes = distinct_axes(r.integers(1, "axes").value_or(Integers{}), x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool dropped = axes.empty() ? x.extent(axis) == 1 : std::count(axes.begin(), axes.end(), axis) != 0;
    if (dropped && x.extent(axis) != 1) fail("axis {} of shape {} is not of extent 1", axis, to_string(x.shape()));
    if (!dropped) shape.push_back(x.extent(axis));
  }
  return reshape(x, shape);
}

Outputs unsqueeze_rule(Rule& r) {
  const Value x = r.input(0);
  const Integers given = required_list(r, 1, "axes");
  if (std::ssize(given) > r.builder().limits().rank) fail(ErrorKind::Limit, "the new axes exceed the limit on rank");
  Axes axes = distinct_axes(given, x.rank() + std::ssize(given));
  std::sort(axes.begin(), axes.end());
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Outputs transpose_rule(Rule& r) {
  const Value x = r.input(0);
  const Axes all = axis_range(0, x.rank());
  const Axes given = r.ints_attr("perm", {all.rbegin(), all.rend()});
  Axes perm = given;
  for (int64_t& axis : perm) axis += axis < 0 ? x.rank() : 0;
  if (!std::is_permutation(perm.begin(), perm.end(), all.begin(), all.end())) {
    fail("perm = {} must list each axis of the input (shape {}) once", to_string(given), to_string(x.shape()));
  }
  return transpose(x, perm);
}

Outputs expand_rule(Rule& r) {
  const Value x = r.input(0);
  const Shape shape = r.integers(1);
  element_count(shape);
  return expand(x, broadcast_shapes(x.shape(), shape));
}

Outputs tile_rule(Rule& r) {
  const Value x = r.input(0);
  const Integers repeats = r.integers(1);
  require_count("repeats", repeats.size(), x.rank());
  const Indices i = indices(x.shape());
  Indices out;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] < 0) fail("repeats = {} must not be negative", to_string(repeats));
    checked_mul(repeats[axis], x.extent(axis));
    out.push_back(merge({index(repeats[axis]), i[axis]}));
  }
  return raster(out, x(i));
}

Outputs concat_rule(Rule& r) {
  Values parts = r.inputs();
  // PyTorch lets an empty vector join tensors of any rank.
  const auto is_blank = [](Value value) { return value.shape() == Shape{0}; };
  if (!std::all_of(parts.begin(), parts.end(), is_blank)) std::erase_if(parts, is_blank);
  return concat(parts, normalized_axis(r.int_attr("axis"), parts[0].rank()));
}

Outputs split_rule(Rule& r) {
  const Value x = r.input(0, 1);
  const int64_t axis = normalized_axis(r.int_attr("axis", 0), x.rank());
  const int64_t extent = x.extent(axis);
  const auto count = static_cast<int64_t>(r.output_count());
  if (r.int_attr("num_outputs", count) != count) fail("num_outputs must be {}, the number of outputs", count);
  Integers sizes = r.integers(1, "split").value_or(Integers{});
  if (sizes.empty()) {
    if (r.opset() < 18 && extent % count != 0) fail("{} entries do not split into {} equal parts", extent, count);
    const int64_t each = ceil_div(extent, count);
    for (int64_t k = 0; k < count; ++k) sizes.push_back(std::clamp<int64_t>(extent - k * each, 0, each));
  }
  require_count("split", sizes.size(), count);
  return split(x, axis, sizes);
}

Outputs slice_rule(Rule& r) {
  const Value x = r.input(0);
  const Integers starts = required_list(r, 1, "starts");
  const Integers ends = required_list(r, 2, "ends");
  const Integers steps = r.integers(4, "steps").value_or(Integers(starts.size(), 1));
  if (std::count(steps.begin(), steps.end(), 0) != 0) fail("steps = {} holds a step of 0", to_string(steps));
  const Axes axes = distinct_axes(r.integers(3, "axes").value_or(axis_range(0, std::ssize(starts))), x.rank());
  require_count("ends", ends.size(), starts.size());
  require_count("axes", axes.size(), starts.size());
  require_count("steps", steps.size(), starts.size());
  Indices out = indices(x.shape());
  Indices at = out;
  for (size_t k = 0; k < axes.size(); ++k) {
    const int64_t extent = x.extent(axes[k]);
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[k], -extent, extent);
    const auto bound = [&](int64_t position, int64_t least) {
      return std::clamp(position < 0 ? position + extent : position, least, step > 0 ? extent : extent - 1);
    };
    const int64_t start = bound(starts[k], 0);
    const int64_t count = std::max<int64_t>(ceil_div(bound(ends[k], step > 0 ? 0 : -1) - start, step), 0);
    out[axes[k]] = index(count);
    at[axes[k]] = start + out[axes[k]] * step;
  }
  return raster(out, x(at));
}

/// Where position `at`, which may lie outside an axis, reads from.
int64_t padding_source(std::string_view mode, int64_t at, int64_t extent) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(at, 0, extent - 1);
  const int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  const int64_t phase = at - floor_div(at, period) * period;
  return phase < extent ? phase : period - phase;
}

Value pad_from_inside(Value x, std::string_view mode, const Integers& before, const Integers& after) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const int64_t first = std::max<int64_t>(-before[axis], 0);
    const int64_t kept = x.extent(axis) - first + std::min<int64_t>(after[axis], 0);
    Integers positions;
    for (int64_t at = std::min<int64_t>(-before[axis], 0); at < kept + std::max<int64_t>(after[axis], 0); ++at) {
      if (kept <= 0) fail("mode {} cannot extend axis {}, which is empty", mode, axis);
      positions.push_back(first + padding_source(mode, at, kept));
    }
    x = take(x, axis, positions);
  }
  return x;
}

Outputs pad_rule(Rule& r) {
  const Value x = r.input(0);
  const Integers pads = required_list(r, 1, "pads");
  const Axes axes = distinct_axes(r.has_input(3) ? r.integers(3) : axis_range(0, x.rank()), x.rank());
  require_count("pads", pads.size(), 2 * axes.size());
  Integers before(x.rank());
  Integers after(x.rank());
  for (size_t k = 0; k < axes.size(); ++k) {
    const int64_t least = -x.extent(axes[k]);
    before[axes[k]] = pads[k];
    after[axes[k]] = pads[axes.size() + k];
    if (pads[k] < least || after[axes[k]] < least || checked_add(pads[k], after[axes[k]]) < least) {
      fail("pads = {} crop more than axis {} of shape {} holds", to_string(pads), axes[k], to_string(x.shape()));
    }
  }
  const Value zero_padded = pad_with_zeros(x, before, after);  // also checks the result's size
  const std::string_view mode = r.choice_attr("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode != "constant") return zero_padded.size() == 0 ? zero_padded : pad_from_inside(x, mode, before, after);

  const bool has_fill = r.has_input(2) && r.input(2).size() != 0;
  const Value fill = has_fill ? r.scalar_input(2) : r.builder().scalar(r.float_attr("value", 0), x.dtype());
  if (r.builder().is_constant(fill) && r.builder().evaluate(fill).to_vector<double>()[0] == 0) return zero_padded;
  return select(pad_with_zeros(full(r.builder(), x.shape(), 1, DType::Bool), before, after), zero_padded, fill);
}

Outputs center_crop_pad_rule(Rule& r) {
  const Value x = r.input(0);
  const Shape target = r.integers(1);
  element_count(target);
  const Axes axes = distinct_axes(r.ints_attr("axes", axis_range(0, x.rank())), x.rank());
  require_count("shape", target.size(), axes.size());
  Integers before(x.rank());
  Integers after(x.rank());
  for (size_t k = 0; k < axes.size(); ++k) {
    const int64_t growth = target[k] - x.extent(axes[k]);
    before[axes[k]] = growth / 2;
    after[axes[k]] = growth - growth / 2;
  }
  return pad_with_zeros(x, before, after);
}

int64_t block_size_of(const Rule& r) {
  const int64_t size = r.int_attr("blocksize");
  if (size < 1 || size > INT32_MAX) fail("blocksize = {} must be a positive 32-bit number", size);
  return size;
}

Outputs depth_to_space_rule(Rule& r) {
  const Value x = r.input(0, 4, 4);
  const int64_t block = block_size_of(r);
  if (x.extent(1) % (block * block) != 0) fail("{} channels do not fill blocks of {} by {}", x.extent(1), block, block);
  const Indices i = indices({x.extent(0), x.extent(1) / (block * block), x.extent(2), x.extent(3)});
  const Indices b = indices({block, block});
  const Index depth =
      r.choice_attr("mode", {"DCR", "CRD"}) == "DCR" ? merge({b[0], b[1], i[1]}) : merge({i[1], b[0], b[1]});
  return raster({i[0], i[1], merge({i[2], b[0]}), merge({i[3], b[1]})}, x(with_entry(i, 1, depth)));
}

Outputs space_to_depth_rule(Rule& r) {
  const Value x = r.input(0, 4, 4);
  const int64_t block = block_size_of(r);
  if (x.extent(2) % block != 0 || x.extent(3) % block != 0) {
    fail("shape {} does not divide into blocks of {} by {}", to_string(x.shape()), block, block);
  }
  const Indices i = indices({x.extent(0), x.extent(1), x.extent(2) / block, x.extent(3) / block});
  const Indices b = indices({block, block});
  return raster(with_entry(i, 1, merge({b[0], b[1], i[1]})), x({i[0], i[1], merge({i[2], b[0]}), merge({i[3], b[1]})}));
}

Outputs trilu_rule(Rule& r) {
  const Value x = r.input(0, 2);
  const Shape matrix{x.extent(-2), x.extent(-1)};
  const Value diagonal = coordinate(r.builder(), matrix, 1) - coordinate(r.builder(), matrix, 0);
  const Operand k = r.has_input(1) ? Operand(r.scalar_input(1)) : Operand(0);
  return select(r.bool_attr("upper", true) ? less_equal(k, diagonal) : less_equal(diagonal, k), x, 0);
}

}  // namespace

RuleRows view_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"CenterCropPad", 18, 2, Copy, center_crop_pad_rule, "axes"},
      {"Concat", 1, "j~", Yes, concat_rule, "axis"},
      {"DepthToSpace", 1, 1, Copy, depth_to_space_rule, "blocksize mode"},
      {"Expand", 8, "p#", Copy, expand_rule},
      {"Flatten", 1, "v", Copy, flatten_rule, "axis"},
      {"Identity", 1, "i", Yes, identity_rule},
      {"Pad", 1, "p!!!", Yes, pad_rule, "mode pads value"},
      {"Reshape", 1, "v#", Copy, reshape_rule, "allowzero"},
      {"Slice", 1, "p....", Copy, slice_rule, "axes ends starts"},
      {"SpaceToDepth", 1, 1, Copy, space_to_depth_rule, "blocksize"},
      {"Split", 1, "p.", Copy, split_rule, "axis num_outputs split"},
      {"Squeeze", 1, "v.", Copy, squeeze_rule, "axes"},
      {"Tile", 1, "p.", Copy, tile_rule},
      {"Transpose", 1, "T", Copy, transpose_rule, "perm"},
      {"Trilu", 14, 2, Copy, trilu_rule, "upper"},
      {"Unsqueeze", 1, "v.", Copy, unsqueeze_rule, "axes"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
