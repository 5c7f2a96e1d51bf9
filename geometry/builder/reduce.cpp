// Builds the reduce primitive.
#include <algorithm>

#include "core/convert.hpp"
#include "core/text.hpp"
#include "geometry/builder/element.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

constexpr int64_t kMostByteWinners = 256;

Value identity_value(Builder& builder, Combine combine, DType type) {
  return builder.constant(identity_of(combine, type));
}

Values emit_reduce(Combine combine, const Indices& out, const Indices& over, std::vector<Element> factors,
                   std::optional<DType> winner_type) {
  Builder& builder = factors.front().value.builder();
  const DType type = factors.front().value.dtype();
  if (factors.back().value.dtype() != type) {
    fail("cannot multiply {} by {}", to_string(type), to_string(factors.back().value.dtype()));
  }
  if (type == DType::Float16 || type == DType::BFloat16) fail("cannot reduce {}", to_string(type));
  require_dense(out);
  const Shape shape = extents_of(out);
  if (element_count(shape) == 0 || element_count(extents_of(over)) == 0) {
    return {expand(identity_value(builder, combine, type), shape), full(builder, shape, 0, winner_type.value_or(type))};
  }

  Reduce reduce{combine, {}, Access{kNoValue, out}, loops_of(over)};
  const Loops loops = loops_of(join(out, over));
  if (loops.size() != loops_of(out).size() + reduce.over.size()) fail("a loop is both in the result and reduced");
  const auto is_box = [&](const Guard& guard) {
    return std::ranges::count_if(reduce.over, [&](const Loop& loop) { return guard.index.factor_of(loop) != 0; }) <= 1;
  };
  Guards all;
  for (const Element& factor : factors) all.insert(all.end(), factor.guards.begin(), factor.guards.end());
  all = effective(all);
  const bool boxed = std::ranges::all_of(all, is_box);
  if (boxed) reduce.guards = all;
  for (Element& factor : factors) {
    factor.guards = all;
    if (!without(loops_of(factor), loops).empty())
      fail("an operand uses a loop that is neither in the result nor reduced");
    if (!boxed || !factor.lookups.empty()) factor = materialized(factor, identity_value(builder, combine, type));
    require_inside(factor.at, factor.value.shape(), loops, reduce.guards);
    reduce.factors.push_back({factor.value.id(), factor.at});
  }

  if (winner_type) {
    reduce.winner = 0;  // `emit` names it
    reduce.position = merge(over);
    return builder.emit({std::move(reduce)}, {{type, shape}, {*winner_type, shape}});
  }
  if (reduce.over.empty() && reduce.guards.empty()) {
    return {factors.size() == 1 ? raster(out, factors.front()) : apply(Op::Mul, out, factors)};
  }
  return builder.emit({std::move(reduce)}, {{type, shape}});
}

/// Kernels keep a winner in a byte. With more positions, a second reduction finds the first that holds the extreme.
Extreme long_extreme(Combine combine, const Indices& out, const Indices& over, const Element& x) {
  const Indices box = join(out, {merge(over)});
  const Value points = raster(box, x);
  const Value top = reduce(combine, stop_gradient(points), {-1}, true);
  const Value position = iota(points.builder(), points.extent(-1), DType::Float32);
  const Value holds = logical_or(equal(points, top), logical_not(equal(points, points)));
  const Value first = reduce(Combine::Min, select(holds, position, static_cast<double>(points.extent(-1))), {-1}, true);
  const auto gradient = [=](Value dy) { return Values{select(equal(position, first), dy, 0)}; };
  const Shape shape = extents_of(out);
  return {reshape(with_gradient(top, {points}, gradient), shape), cast(reshape(first, shape), DType::Int32)};
}

bool is_long_extreme(const Indices& out, const Indices& over, const Element& x) {
  constexpr int64_t kMostExactFloats = 1 << 24;
  const int64_t positions = element_count(extents_of(over));
  const bool is_plain = x.value.dtype() == DType::Float32 && effective(x.guards).empty() && x.lookups.empty();
  const bool reads_once = element_count(extents_of(join(out, over))) <= x.value.size();
  const bool has_room = std::ssize(out) < x.value.builder().limits().rank;
  return positions > kMostByteWinners && positions <= kMostExactFloats && is_plain && reads_once && has_room;
}

}  // namespace

Value reduce(Combine combine, const Indices& out, const Indices& over, const Element& x) {
  ensure(combine != Combine::Assign, "a reduction combines");
  return emit_reduce(combine, out, over, {x}, std::nullopt).front();
}

Value contract(const Indices& out, const Indices& over, const Element& a, const Element& b) {
  return emit_reduce(Combine::Sum, out, over, {a, b}, std::nullopt).front();
}

Value with_live_range(Value reduced, const LiveRange& live) {
  if (!live) return reduced;
  Command command = *reduced.builder().command_behind(reduced.id());
  command.as<Reduce>()->live = live;
  return reduced.builder().emit(std::move(command), {{reduced.dtype(), reduced.shape()}}).front();
}

Extreme extreme(Combine combine, const Indices& out, const Indices& over, const Element& x) {
  ensure(combine == Combine::Max || combine == Combine::Min, "an extreme is a maximum or a minimum");
  if (kFastPathsPart.is_built && is_long_extreme(out, over, x)) return long_extreme(combine, out, over, x);
  const int64_t positions = element_count(extents_of(over));
  const DType type = positions <= kMostByteWinners ? DType::UInt8
                     : positions <= INT32_MAX      ? DType::Int32
                                                   : DType::Int64;
  const Values results = emit_reduce(combine, out, over, {x}, type);
  const Map* map = x.value.builder().map_behind(x.value.id());
  if (map == nullptr || map->op != Op::Relu || map->operands.front().at != map->target.at)
    return {results[0], results[1]};
  // Relu keeps the order, so it can run on the fewer results; then its gradient needs only those too.
  Element before = x;
  before.value = Value(&x.value.builder(), map->operands.front().value);
  return {relu(emit_reduce(combine, out, over, {before}, type).front()), results[1]};
}

}  // namespace regio
