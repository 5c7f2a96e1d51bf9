#include "geometry/grad/gradient.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "geometry/builder/element.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/grad/derivatives.hpp"
#include "geometry/grad/flow.hpp"
#include "geometry/grad/product_gradient.hpp"
#include "geometry/grad/scan_gradient.hpp"

namespace regio {
namespace {

/// Passes gradients from each command's result to its operands, and sums what arrives at a value.
class ReverseWalk {
 public:
  /// Within a turn of a scan, `own` holds the turn's values, and what goes to others is set aside.
  ReverseWalk(Builder& builder, const ValueFlags& on_path, const std::set<ValueId>* own = nullptr)
      : builder_(builder), on_path_(on_path), own_(own) {}

  std::vector<Contribution>& set_aside() { return set_aside_; }

  bool wants(ValueId value) const { return on_path_[value]; }

  void add(ValueId to, Value gradient) {
    if (!gradient || !wants(to)) return;
    const Value x = value(to);
    if (gradient.shape() != x.shape() || gradient.dtype() != x.dtype()) {
      fail("a {} gradient of shape {} does not fit a {} value of shape {}", to_string(gradient.dtype()),
           to_string(gradient.shape()), to_string(x.dtype()), to_string(x.shape()));
    }
    if (is_outside(to)) return set_aside_.push_back(whole_contribution(to, gradient));
    builder_.lay_out_like(gradient, x);
    Value& dense = sums_[to].dense;
    dense = dense ? dense + gradient : gradient;
    builder_.lay_out_like(dense, x);
  }

  /// All that has arrived at a value, or no value.
  Value total(ValueId of) {
    for (const ProductGradient& alike : std::exchange(sums_[of].products, {})) add(of, alike.sum());
    Sum& sum = sums_[of];
    if (sum.pieces.empty()) return sum.dense;
    if (sum.dense) sum.pieces.insert(sum.pieces.begin(), whole(sum.dense));
    sum = {assemble(value(of).shape(), sum.pieces)};
    builder_.lay_out_like(sum.dense, value(of));
    return sum.dense;
  }

  void pass_through(const Command& command) {
    const std::vector<ValueId> writes = writes_of(command);
    Values arriving;
    for (const ValueId y : writes) arriving.push_back(wants(y) ? total(y) : Value());
    if (std::ranges::none_of(arriving, [](Value each) { return static_cast<bool>(each); })) return;
    const Value dy = arriving.front();
    if (const GradientOverride* replaced = builder_.gradient_override(writes.front()))
      return through_override(*replaced, dy);
    match(
        command.body, [&](const Raster& raster) { through_raster(raster, dy); },
        [&](const Map& map) { through_map(map, dy); }, [&](const Reduce& reduce) { through_reduce(reduce, dy); },
        [](const Host&) { ensure(false, "no gradient reaches a host step"); },
        [&](const Scan& scan) { through_scan(scan, arriving); });
  }

 private:
  /// Parts of a tensor wait as pieces, so that many slices cost one raster.
  struct Sum {
    Value dense;
    std::vector<Piece> pieces;
    std::vector<ProductGradient> products;
  };

  bool is_outside(ValueId id) const { return own_ != nullptr && !own_->contains(id); }
  Value value(ValueId id) const { return {&builder_, id}; }
  Element element(const Access& access) const { return {value(access.value), access.at, access.lookups}; }

  /// The gradient of reading `read`: the same region with source and target swapped, adding.
  void scatter(const Access& read, const Element& gradient, const Loops& repeated = {},
               const std::optional<Condition>& condition = {}, const Loops& offsets = {}) {
    if (is_outside(read.value)) return set_aside_.push_back({read, {gradient}, repeated, condition, offsets});
    const Shape shape = value(read.value).shape();
    const std::vector<Piece> pieces =
        scatter_pieces(shape, {gradient, read.at, Combine::Sum, read.lookups, condition}, repeated, offsets);
    if (pieces.size() == 1 && covers(pieces.front().at, shape) && read.lookups.empty()) {
      return add(read.value, assemble(shape, pieces));
    }
    std::vector<Piece>& waiting = sums_[read.value].pieces;
    waiting.insert(waiting.end(), pieces.begin(), pieces.end());
  }

  void add_product(const Access& read, const std::vector<Element>& factors, const Loops& over) {
    if (is_outside(read.value)) return set_aside_.push_back({read, factors, over});
    ProductGradient product(value(read.value).shape(), read.at, factors, over);
    if (!product.gains_by_waiting()) return add(read.value, product.sum());
    std::vector<ProductGradient>& waiting = sums_[read.value].products;
    if (waiting.empty() || !waiting.back().absorb(product)) waiting.push_back(std::move(product));
  }

  void through_scan(const Scan& scan, const Values& arriving) {
    for (const Contribution& each : scan_gradient(builder_, scan, on_path_, arriving)) {
      if (!wants(each.read.value) || value(each.read.value).size() == 0) continue;
      if (each.factors.size() == 2) {
        add_product(each.read, each.factors, each.repeated);
      } else {
        scatter(each.read, each.factors.front(), each.repeated, each.condition, each.offsets);
      }
    }
  }

  void through_override(const GradientOverride& replaced, Value dy) {
    if (!replaced.function) return;
    const Values results = replaced.function(dy);
    if (results.size() != replaced.inputs.size()) {
      fail("a gradient function gave {} values for {} inputs", results.size(), replaced.inputs.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (replaced.inputs[i] != kNoValue) add(replaced.inputs[i], results[i]);
    }
  }

  void through_raster(const Raster& raster, Value dy) {
    const auto first_wanted =
        std::ranges::find_if(raster.copies, [&](const Copy& copy) { return wants(copy.source.value); });
    for (auto copy = raster.copies.end(); copy != first_wanted;) {
      const Access& target = (--copy)->target;
      if (wants(copy->source.value)) scatter(copy->source, {dy, target.at, target.lookups}, {}, copy->condition);
      if (copy == first_wanted || copy->combine != Combine::Assign || raster.disjoint) continue;
      // What an assignment overwrites never reached the result.
      const Piece hole{builder_.scalar(0, dy.dtype())({}), target.at, Combine::Assign, target.lookups, copy->condition};
      dy = assemble(dy.shape(), {whole(dy), hole});
    }
  }

  void through_map(const Map& map, Value dy) {
    const Indices& out = map.target.at;
    Values operands;
    for (const Access& access : map.operands) {
      bool broadcast = access.at.size() <= out.size();
      const Shape shape = value(access.value).shape();
      for (size_t axis = 0; broadcast && axis < shape.size(); ++axis) {
        const Index& own = out[out.size() - shape.size() + axis];
        broadcast = shape[axis] == 1 || (access.at[axis] == own && shape[axis] == own.extent());
      }
      operands.push_back(broadcast ? value(access.value) : raster(out, element(access)));
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!wants(map.operands[i].value)) continue;
      if (const Value part = derivative(map.op, i, dy, operands, value(map.target.value)))
        scatter(map.operands[i], part(out));
    }
  }

  void through_reduce(const Reduce& reduce, Value dy) {
    const Element upstream = dy(reduce.target.at).guard(reduce.guards);
    const Access& x = reduce.factors.front();
    if (reduce.factors.size() == 2) {
      const Access& w = reduce.factors.back();
      // The weight's first: then the operand's is the last reader of dy and fuses with what follows.
      if (wants(w.value)) add_product(w, {element(x), upstream}, reduce.over);
      if (wants(x.value)) add_product(x, {upstream, element(w)}, reduce.over);
    } else if (reduce.winner != kNoValue) {
      scatter(x, upstream, {}, Condition{Access{reduce.winner, reduce.target.at}, reduce.position}, reduce.over);
    } else if (reduce.combine == Combine::Sum) {
      scatter(x, upstream, reduce.over);
    } else {
      const Indices box = as_indices(loops_of(join(reduce.target.at, as_indices(reduce.over))));
      scatter(x, shares_of(reduce, box, dy)(box).guard(reduce.guards));
    }
  }

  /// The gradient of a maximum, minimum or product at each point of its box.
  Value shares_of(const Reduce& reduce, const Indices& box, Value dy) {
    const Indices& out = reduce.target.at;
    const auto spread = [&](Value result) { return raster(box, result(out)); };
    const auto combined = [&](Combine combine, Value points) {
      return regio::reduce(combine, out, as_indices(reduce.over), points(box).guard(reduce.guards));
    };
    const Value x = raster(box, element(reduce.factors.front()).guard(reduce.guards));
    if (reduce.combine != Combine::Product) {
      const Value wins = equal(x, spread(value(reduce.target.value)));
      return select(wins, spread(dy / combined(Combine::Sum, cast(wins, x.dtype()))), 0);
    }
    // The product of the others: that of the non-zero factors, unless another factor is zero.
    const Value is_zero = cast(equal(x, 0), x.dtype());
    const Value non_zero = x + is_zero;
    const Value alone = equal(spread(combined(Combine::Sum, is_zero)), is_zero);
    return select(alone, spread(dy * combined(Combine::Product, non_zero)) / non_zero, 0);
  }

  Builder& builder_;
  const ValueFlags& on_path_;
  const std::set<ValueId>* own_;
  std::vector<Contribution> set_aside_;
  std::unordered_map<ValueId, Sum> sums_;
};

void require_no_blockers(const Values& outputs, const Values& targets) {
  std::string list;
  for (const std::string& blocker : gradient_blockers(outputs, targets)) list += (list.empty() ? "" : "; ") + blocker;
  if (!list.empty()) fail(ErrorKind::Unsupported, "no gradient: {}", list);
}

}  // namespace

TurnGradients turn_gradients(Builder& builder, const Scan& forward, const ValueFlags& on_path,
                             const std::set<ValueId>& own, const Values& arriving) {
  ReverseWalk walk(builder, on_path, &own);
  const std::vector<ValueId> results = results_of(forward);
  for (size_t k = 0; k < results.size(); ++k) walk.add(results[k], arriving[k]);
  for (auto command = forward.body.rbegin(); command != forward.body.rend(); ++command) walk.pass_through(*command);
  TurnGradients turn;
  for (const ValueId parameter : parameters_of(forward)) turn.of_parameters.push_back(walk.total(parameter));
  turn.to_outside = std::move(walk.set_aside());
  return turn;
}

Values gradients(const std::vector<Seed>& seeds, const Values& targets, const GradientReady& ready) {
  if (targets.empty()) return {};
  Builder& builder = targets.front().builder();
  Values outputs;
  for (const Seed& seed : seeds) outputs.push_back(seed.output);
  require_no_blockers(outputs, targets);
  const ValueFlags on_path = on_gradient_path(outputs, targets);
  ReverseWalk walk(builder, on_path);

  // A target's gradient is complete once the walk has passed its first reader.
  const size_t end = builder.program().commands.size();
  std::vector<size_t> first_reader(builder.program().values.size(), end);
  for (size_t number = end; number-- > 0;) {
    for (const ValueId read : gradient_inputs(builder, builder.program().commands[number])) first_reader[read] = number;
  }
  std::vector<std::vector<size_t>> complete_at(end + 1);
  for (size_t i = 0; i < targets.size(); ++i) complete_at[first_reader[targets[i].id()]].push_back(i);

  builder.set_phase(Phase::Backward);
  for (const Seed& seed : seeds) walk.add(seed.output.id(), seed.gradient);
  Values results(targets.size());
  for (size_t number = end + 1; number-- > 0;) {
    if (number < end) {
      const Command command = builder.program().commands[number];  // a copy, since the program grows
      builder.set_origin(std::string(builder.program().origins[command.origin]));
      walk.pass_through(command);
    }
    for (const size_t i : complete_at[number]) {
      results[i] = walk.total(targets[i].id());
      if (!results[i]) results[i] = full(builder, targets[i].shape(), 0, targets[i].dtype());
      if (ready) ready(i, results[i]);
      builder.set_phase(Phase::Backward);
    }
  }
  return results;
}

}  // namespace regio
