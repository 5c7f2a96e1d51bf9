// Reading and writing at positions that a tensor holds.
#include <algorithm>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// One place in a tensor for each point of `loops`. A gather reads these places, and a scatter writes them.
struct Places {
  Indices loops;
  Indices at;
  std::vector<std::pair<int64_t, Element>> lookups;

  Value read(Value x) const {
    Element source = x(at);
    for (const auto& [axis, position] : lookups) source = source.indexed(axis, position);
    return raster(loops, source);
  }

  Value write(Value x, Value updates, Combine combine) const {
    Piece piece{updates(loops), at, combine};
    for (const auto& [axis, position] : lookups) piece = piece.indexed(axis, position);
    return assemble(x.shape(), {whole(x), piece});
  }
};

Places element_places(const Rule& r) {
  const Value x = r.input(0, 1);
  const Value positions = r.integer_input(1, x.rank(), x.rank());
  const int64_t axis = normalized_axis(r.int_attr("axis", 0), x.rank());
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != axis && positions.extent(other) > x.extent(other)) {
      fail("indices of shape {} exceed data of shape {} along axis {}", to_string(positions.shape()),
           to_string(x.shape()), other);
    }
  }
  const Indices i = indices(positions.shape());
  return {i, with_entry(i, axis, 0), {{axis, positions(i)}}};
}

Places tuple_places(const Rule& r) {
  const Value x = r.input(0, 1);
  const Value tuples = r.integer_input(1, 1);
  const int64_t batch = r.int_attr("batch_dims", 0);
  const int64_t depth = tuples.extent(-1);
  if (batch < 0 || batch >= tuples.rank() || depth > x.rank() - batch ||
      part(x.shape(), 0, batch) != part(tuples.shape(), 0, batch)) {
    fail("indices of shape {} with batch_dims = {} do not address data of shape {}", to_string(tuples.shape()), batch,
         to_string(x.shape()));
  }
  const Indices outer = indices(part(tuples.shape(), 0, tuples.rank() - 1));
  const Indices inner = indices(part(x.shape(), batch + depth, x.rank()));
  Places places{join(outer, inner), join(join(part(outer, 0, batch), Indices(depth)), inner)};
  for (int64_t k = 0; k < depth; ++k) places.lookups.emplace_back(batch + k, tuples(join(outer, {Index(k)})));
  return places;
}

/// Ties share the gradient evenly.
Values scattered_extreme_gradient(const Places& places, Value x, Value updates, Value y, Value dy) {
  const Value x_won = equal(x, y);
  const Value update_won = equal(updates, places.read(y));
  const Value share = dy / places.write(cast(x_won, x.dtype()), cast(update_won, x.dtype()), Combine::Sum);
  return {select(x_won, share, 0), select(update_won, places.read(share), 0)};
}

/// Each factor gets the product of the others, also where some are zero.
Values scattered_product_gradient(const Places& places, Value x, Value updates, Value dy) {
  const auto nonzero = [](Value factor) { return select(equal(factor, 0), 1, factor); };
  const auto zeros = [](Value factor) { return cast(equal(factor, 0), factor.dtype()); };
  const Value product = dy * places.write(nonzero(x), nonzero(updates), Combine::Product);
  const Value zero_count = places.write(zeros(x), zeros(updates), Combine::Sum);
  return {select(equal(zero_count, zeros(x)), product / nonzero(x), 0),
          select(equal(places.read(zero_count), zeros(updates)), places.read(product) / nonzero(updates), 0)};
}

Value scatter_at(const Rule& r, const Places& places) {
  const Value x = r.input(0);
  const Value updates = r.shaped_input(2, extents_of(places.loops));
  if (updates.dtype() != x.dtype()) {
    fail("updates are {}, but the data is {}", to_string(updates.dtype()), to_string(x.dtype()));
  }
  const std::string_view reduction = r.choice_attr("reduction", {"none", "add", "mul", "max", "min"});
  if (reduction == "none") return places.write(x, updates, Combine::Assign);
  if (reduction == "add") return places.write(x, updates, Combine::Sum);
  const Combine combine = reduction == "mul" ? Combine::Product : reduction == "max" ? Combine::Max : Combine::Min;
  const Value y = places.write(x, updates, combine);
  if (!is_float(y.dtype())) return y;
  return with_gradient(y, {x, updates}, [=](Value dy) {
    return combine == Combine::Product ? scattered_product_gradient(places, x, updates, dy)
                                       : scattered_extreme_gradient(places, x, updates, y, dy);
  });
}

Outputs gather_rule(Rule& r) {
  const Value x = r.input(0, 1);
  return gather(x, r.integer_input(1), r.int_attr("axis", 0));
}

Outputs gather_elements_rule(Rule& r) { return element_places(r).read(r.input(0)); }
Outputs gather_nd_rule(Rule& r) { return tuple_places(r).read(r.input(0)); }
Outputs scatter_elements_rule(Rule& r) { return scatter_at(r, element_places(r)); }
Outputs scatter_nd_rule(Rule& r) { return scatter_at(r, tuple_places(r)); }

Outputs tensor_scatter_rule(Rule& r) {
  const Value cache = r.input(0, 2);
  const int64_t axis = normalized_axis(r.int_attr("axis", -2), cache.rank());
  if (axis == 0) fail("axis must not be the batch axis");
  const int64_t length = r.input(1, cache.rank(), cache.rank()).extent(axis);
  const Value update = r.shaped_input(1, with_entry(cache.shape(), axis, length));
  const Shape grid{cache.extent(0), length};
  Value positions = expand(coordinate(r.builder(), grid, 1), grid);
  if (r.has_input(2)) positions = positions + along(r.shaped_input(2, {grid[0]}), 0, 2);
  if (r.choice_attr("mode", {"linear", "circular"}) == "circular") {
    positions = floor_mod(positions, static_cast<double>(cache.extent(axis)));
  }
  const Indices i = indices(update.shape());
  return Places{i, with_entry(i, axis, 0), {{axis, positions({i[0], i[axis]})}}}.write(cache, update, Combine::Assign);
}

Outputs one_hot_rule(Rule& r) {
  Value positions = cast(r.input(0), DType::Int64);
  const double depth = r.number(1);
  if (!(depth >= 1 && depth < 0x1p53)) fail("depth = {} must be a positive count", depth);
  const auto count = static_cast<int64_t>(depth);
  const Value values = r.shaped_input(2, {2});
  const int64_t axis = normalized_axis(r.int_attr("axis", -1), positions.rank() + 1);
  positions = unsqueeze(select(less(positions, 0), positions + static_cast<double>(count), positions), axis);
  const Value hot = equal(positions, along(iota(r.builder(), count), axis, positions.rank()));
  return Slot(select(hot, pick(values, 0, 1), pick(values, 0, 0)), r.stated_type(2));
}

Outputs reverse_sequence_rule(Rule& r) {
  const Value x = r.input(0, 2);
  const int64_t batch = r.int_attr("batch_axis", 1);
  const int64_t time = r.int_attr("time_axis", 0);
  if ((batch != 0 && batch != 1) || time != 1 - batch) fail("batch_axis and time_axis must be 0 and 1");
  const Value lengths = along(cast(r.shaped_input(1, {x.extent(batch)}), DType::Int64), batch, x.rank());
  const Value t = coordinate(r.builder(), x.shape(), time);
  return take_along(x, expand(select(less(t, lengths), lengths - 1 - t, t), x.shape()), time);
}

}  // namespace

RuleRows indexing_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Gather", 1, "t.", Copy, gather_rule, "axis"},
      {"GatherElements", 11, "p.", Copy, gather_elements_rule, "axis"},
      {"GatherND", 11, "t.", Copy, gather_nd_rule, "batch_dims"},
      {"OneHot", 9, "!!!", Yes, one_hot_rule, "axis", "The gradient goes to `values`."},
      {"ReverseSequence", 10, 2, Copy, reverse_sequence_rule, "batch_axis time_axis"},
      {"Scatter", 9, 3, Yes, scatter_elements_rule, "axis"},
      {"ScatterElements", 11, 3, Yes, scatter_elements_rule, "axis reduction"},
      {"ScatterND", 11, 3, Yes, scatter_nd_rule, "reduction"},
      {"TensorScatter", 24, 3, Yes, tensor_scatter_rule, "axis mode"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
