// A result lies in memory in the order in which its largest operand is walked; a product or a window puts the loop
// that it vectorises innermost; a gradient lies as its value does. Weights follow their first reader.
//
//   y[n, m, h, w] = sum(x[n, c, h + i, w + j] * k[m, c, i, j])      ->      y lies as n, h, w, m; k as c, i, j, m
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"
#include "geometry/passes/rewrite/vector_loop.hpp"

namespace regio {
namespace {

/// The loop by which a coordinate of several loops advances, if that is too short for a tile's rows.
std::optional<Loop> short_digit(const Index& coordinate) {
  const std::optional<Loop> digit = unit_loop(coordinate);
  return digit && digit->extent < kWideLoop && coordinate.terms().size() > 1 ? digit : std::nullopt;
}

bool ends_axis(const Indices& at, const Loop& loop) {
  return std::ranges::any_of(at, [&](const Index& coordinate) { return coordinate.factor_of(loop) == 1; });
}

Axes with_first_outermost(Axes order) {
  std::stable_partition(order.begin(), order.end(), [](int64_t axis) { return axis == 0; });
  return order;
}

/// The layout of one entry of a tensor whose first axis is outermost.
Axes entry_layout(Axes whole) {
  std::erase(whole, 0);
  for (int64_t& axis : whole) --axis;
  return whole;
}

Axes stack_layout(Axes entry) {
  for (int64_t& axis : entry) ++axis;
  entry.insert(entry.begin(), 0);
  return entry;
}

class LayoutChooser {
 public:
  LayoutChooser(Program& program, const CompileOptions& options, const Target& target)
      : program_(program), options_(options), fewest_lanes_(target.fewest_lanes) {
    for (ValueInfo& value : program.values) {
      value.layout = iota(std::ssize(value.shape));
      const bool fixed = value.role == Role::Input || (!options.choose_layouts && value.role != Role::Variable);
      states_.push_back({fixed, element_count(value.shape)});
    }
    for (const ValueId output : program.outputs) states_[output].is_output = true;
    for (const Update& update : program.updates) program.values[update.value].layout_like = update.variable;
    mark_scanned(program.commands);
  }

  void run() {
    std::vector<Command> commands = std::move(program_.commands);
    program_.commands.clear();
    program_.commands.reserve(commands.size());
    for (Command& command : commands) visit(command);
    settle_boundary();
  }

 private:
  struct State {
    bool decided = false;
    int64_t stored = 0;           ///< The elements behind it: fewer than its own for a broadcast.
    const Copy* shows = nullptr;  ///< For a view of a weight, which waits for a reader to decide both.
    bool is_output = false;
    bool is_scanned = false;  ///< Its first axis had better be outermost, where a scan can step through it.
    bool in_turn = false;     ///< It belongs to the body of a scan.
    std::vector<ValueId> copies[static_cast<int>(Phase::Update) + 1];  ///< By phase, those that reductions read.
  };

  /// Decides the layouts of all that the command touches, and appends it to the program.
  void visit(Command& command) {
    std::optional<Map> join;
    match(
        command.body,
        [&](Raster& raster) {
          follow_conditions(raster, command);
          if (kFastPathsPart.is_built && options_.choose_layouts) lay_out_rows(raster, command);
          visit_raster(raster, view_of(command));
        },
        [&](Map& map) { visit_map(map); }, [&](Reduce& reduce) { join = visit_reduce(reduce, command); },
        [&](Host& host) {
          for (ValueId& input : host.inputs) input = in_layout(input, row_major(input), command);
        },
        [&](Scan& scan) { visit_scan(scan, command); });
    for (const ValueId written : writes_of(command)) {
      if (states_[written].shows == nullptr) decide(written, row_major(written));
    }
    if (view_of(command) == nullptr) {
      for (const ValueId read : reads_of(command)) decide(read, row_major(read));
    }
    program_.commands.push_back(command);
    if (!kFastPathsPart.is_built || !join) return;
    visit_map(*join);
    program_.commands.push_back({std::move(*join), command.origin, command.phase});
  }

  Axes row_major(ValueId value) const { return iota(std::ssize(program_.values[value].shape)); }

  int64_t size_of(ValueId value) const { return element_count(program_.values[value].shape); }

  /// A loop that only walks an index tensor stands in for the axis that it looks up.
  int64_t stride_or_lookup(const Access& access, const Loop& loop) const {
    const int64_t along = stride_along(program_, access, loop);
    const ValueInfo& value = program_.values[access.value];
    for (const Lookup& lookup : access.lookups) {
      if (along == 0 && contains(loops_of(lookup.at), loop)) return strides_of(value.shape, value.layout)[lookup.axis];
    }
    return along;
  }

  /// The axes of `at`, those that move `model` sorted among themselves as they do.
  Axes order_like(const Indices& at, const Access& model) const {
    Axes order = iota(std::ssize(at));
    std::vector<size_t> places;
    std::multimap<int64_t, int64_t> by_stride;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      int64_t stride = 0;
      for (const Loop& loop : loops_of({at[axis]})) {
        const int64_t along = stride_or_lookup(model, loop);
        if (along != 0 && (stride == 0 || loop.extent >= fewest_lanes_)) stride = std::abs(along);
      }
      if (stride == 0) continue;
      places.push_back(axis);
      by_stride.emplace(-stride, axis);
    }
    auto place = places.begin();
    for (const auto& entry : by_stride) order[*place++] = entry.second;
    return order;
  }

  bool is_decided(ValueId value) {
    ValueInfo& info = program_.values[value];
    if (!states_[value].decided && info.variable && info.variable->layout()) {
      info.layout = info.variable->layout().value_or(info.layout);
      states_[value].decided = true;
    }
    if (const Copy* view = states_[value].shows;
        view != nullptr && !states_[value].decided && states_[view->source.value].decided) {
      info.layout = order_like(view->target.at, view->source);
      states_[value].decided = true;
    }
    return states_[value].decided;
  }

  /// Sets a layout, unless it is set, and those of the weights that the value is a view of.
  void decide(ValueId value, Axes layout) {
    while (!is_decided(value)) {
      ValueInfo& info = program_.values[value];
      const bool too_dear = info.role == Role::Constant &&
                            !options_.weights.affords(element_count(info.shape) * element_bytes(info.type));
      const bool stays = !options_.choose_layouts || too_dear;
      if (!stays) info.layout = states_[value].is_scanned ? with_first_outermost(layout) : layout;
      if (info.variable) info.variable->choose_layout(info.layout);
      states_[value].decided = true;
      const Copy* view = states_[value].shows;
      if (view == nullptr) return;
      layout = order_like(view->source.at, view->target);
      value = view->source.value;
    }
  }

  Axes wanted_order(ValueId value, const Axes& natural) {
    const ValueId model = program_.values[value].layout_like;
    return model != kNoValue && is_decided(model) ? program_.values[model].layout : natural;
  }

  /// A result that interleaves a few elements, as an upsampling does, would have rows of those few. So the axes that
  /// do this move outwards, if that leaves a long one innermost.
  Axes with_long_rows(const Axes& order, const Indices& at, const std::vector<const Access*>& sources) const {
    const auto interleaves = [&](int64_t axis) {
      const std::optional<Loop> digit = short_digit(at[axis]);
      const auto jumps = [&](const Access* source) {
        return std::ranges::any_of(at[axis].terms(), [&](const Index::Term& term) {
          return stride_along(program_, *source, term.loop) != term.factor * stride_along(program_, *source, *digit);
        });
      };
      return digit && std::ranges::any_of(sources, jumps);
    };
    if (order.size() < 3 || !interleaves(order.back())) return order;
    Axes moved = order;
    std::stable_partition(moved.begin() + 1, moved.end(), interleaves);
    return !interleaves(moved.back()) && at[moved.back()].extent() >= kWideLoop ? moved : order;
  }

  /// For a copy or a function.
  void decide_result(const Access& target, std::span<const Access> operands) {
    constexpr int64_t kSmallShare = 64;  // as a mean is of what it normalises
    const Access* largest = largest_of(operands);
    Axes order = wanted_order(target.value, natural_order(target.at, largest));
    if (kFastPathsPart.is_built && largest != nullptr) {
      std::vector<const Access*> large;
      for (const Access& operand : operands) {
        if (states_[operand.value].stored * kSmallShare > states_[largest->value].stored) large.push_back(&operand);
      }
      order = with_long_rows(order, target.at, large);
    }
    decide(target.value, order);
  }

  /// Of the operands that have a layout; null if none has.
  const Access* largest_of(std::span<const Access> operands) {
    const Access* largest = nullptr;
    for (const Access& operand : operands) {
      if (!is_decided(operand.value)) continue;
      if (largest == nullptr || states_[operand.value].stored > states_[largest->value].stored) largest = &operand;
    }
    return largest;
  }

  Axes natural_order(const Indices& at, const Access* model) const {
    return model == nullptr ? iota(std::ssize(at)) : order_like(at, *model);
  }

  /// `value` itself if it lies as `layout` says, or else a copy that does.
  ValueId in_layout(ValueId value, const Axes& layout, const Command& site, bool always_copy = false) {
    decide(value, layout);
    const Shape shape = program_.values[value].shape;
    const bool fits = strides_of(shape, layout) == strides_of(shape, program_.values[value].layout);
    if ((fits && !always_copy) || element_count(shape) == 0) return value;
    program_.commands.push_back(copy_of(program_, value, layout, site));
    add_state_like(value);
    return writes_of(program_.commands.back()).front();
  }

  /// Copies that test an operand are vectorised only if their source and target lie as it does.
  void follow_conditions(Raster& raster, const Command& site) {
    std::map<ValueId, ValueId> replaced;
    for (Copy& copy : raster.copies) {
      if (!copy.condition || !options_.choose_layouts || copy.source.at != copy.condition->operand.at) continue;
      const Axes layout = program_.values[copy.condition->operand.value].layout;
      if (!replaced.contains(copy.source.value))
        replaced[copy.source.value] = in_layout(copy.source.value, layout, site);
      copy.source.value = replaced[copy.source.value];
      if (copy.target.at.size() == layout.size()) decide(copy.target.value, layout);
    }
  }

  /// Of a copy that looks up much of a tensor, the nearest loop of its source that could give it rows.
  std::optional<Loop> row_loop(const Copy& copy) {
    const int64_t larger = std::max(size_of(copy.source.value), size_of(copy.target.value));
    Loops loops = in_memory_order(program_, copy.source, loops_of(copy));
    if (!is_decided(copy.source.value) || 2 * element_count(extents_of(loops)) < larger) return std::nullopt;
    for (const Access* access : {&copy.source, &copy.target}) {
      for (const Lookup& lookup : access->lookups) loops = without(loops, loops_of(lookup.at));
      std::erase_if(loops, [&](const Loop& loop) { return loop.extent < kWideLoop || !ends_axis(access->at, loop); });
    }
    return loops.empty() ? std::nullopt : std::optional(loops.back());
  }

  /// Gathers, scatters and the many offsets of a pool's gradient are quick where they move whole rows. That outweighs
  /// a transposition before and after.
  void lay_out_rows(Raster& raster, const Command& site) {
    constexpr int64_t kManyOffsets = 4;
    const auto source_of = [](const Copy& copy) { return copy.source.value; };
    const Copy& last = raster.copies.back();
    const bool adds_offsets =
        last.combine == Combine::Sum && std::ranges::count(raster.copies, last.source.value, source_of) >= kManyOffsets;
    if (adds_offsets && is_decided(last.source.value) && !last.target.at.empty()) {
      const Axes order = order_like(last.target.at, last.source);
      if (last.target.at[order.back()].extent() >= kWideLoop) decide(last.target.value, order);
    }
    for (Copy& copy : raster.copies) {
      const bool looks_up = !copy.source.lookups.empty() || !copy.target.lookups.empty();
      const std::optional<Loop> rows = looks_up && !copy.condition ? row_loop(copy) : std::nullopt;
      if (!rows || program_.values[copy.source.value].role == Role::Constant) continue;
      put_innermost(copy.source, *rows, site);
      const Axes order = wanted_order(copy.target.value, order_like(copy.target.at, copy.source));
      decide(copy.target.value, with_innermost(order, copy.target.at, *rows));
    }
  }

  void visit_raster(const Raster& raster, const Copy* view) {
    const Copy* largest = &raster.copies.front();
    for (const Copy& copy : raster.copies) {
      const bool larger = states_[copy.source.value].stored > states_[largest->source.value].stored;
      if (is_decided(copy.source.value) && (larger || !is_decided(largest->source.value))) largest = &copy;
    }
    State& state = states_[largest->target.value];
    if (view != nullptr) state.stored = std::min(state.stored, states_[view->source.value].stored);
    if (view != nullptr && state.is_output) {
      decide(view->target.value, row_major(view->target.value));
    } else if (view != nullptr && !is_decided(view->source.value)) {
      state.shows = view;
    } else {
      decide_result(largest->target, {&largest->source, 1});
    }
  }

  void visit_map(const Map& map) {
    decide_result(map.target, map.operands);
    for (const Access& operand : map.operands) {
      if (!is_decided(operand.value)) decide(operand.value, order_like(operand.at, map.target));
    }
  }

  bool shows_constant(ValueId value) const {
    while (states_[value].shows != nullptr) value = states_[value].shows->source.value;
    return program_.values[value].role == Role::Constant;
  }

  /// Whether a window could still be vectorised with its result laid out as `model`. Turning the result around
  /// afterwards costs far less than a window that cannot.
  bool suits(const Reduce& reduce, const Loop& lanes, ValueId model) {
    if (model == kNoValue || !is_decided(model) || !has_window(reduce)) return true;
    Axes layout = program_.values[model].layout;
    std::erase_if(layout, [&](int64_t axis) { return program_.values[model].shape[axis] == 1; });
    const std::optional<Loop> loop = layout.empty() ? std::nullopt : unit_loop(reduce.target.at[layout.back()]);
    const bool is_lane_wise = uses(reduce.factors.front(), lanes) && uses(reduce.factors.back(), lanes);
    return !loop || (is_lane_wise ? *loop == lanes : !is_windowed(reduce, *loop));
  }

  /// A long summed loop of a window whose first factor lies along a sliding axis, which gives runs of a few taps only.
  std::optional<Loop> deep_loop(const Reduce& reduce) {
    constexpr int64_t kDeep = 16;
    const Access& first = reduce.factors.front();
    if (reduce.factors.size() != 2 || !is_decided(first.value)) return std::nullopt;
    const auto is_innermost = [&](const Loop& loop) { return std::abs(stride_along(program_, first, loop)) == 1; };
    const auto is_short_run = [&](const Loop& loop) { return loop.extent < kDeep / 2 && is_innermost(loop); };
    if (!has_window(reduce) || std::ranges::none_of(reduce.over, is_short_run)) return std::nullopt;
    for (const Loop& loop : reduce.over) {
      if (loop.extent >= kDeep && std::ranges::count(first.at, Index(loop)) == 1) return loop;
    }
    return std::nullopt;
  }

  /// Where the vectors would run along the first factor, the best loop is the one along which that lies.
  std::optional<Loop> lanes_for(const Reduce& reduce, const Axes& natural) const {
    const Access& last = reduce.factors.back();
    const std::optional<Loop> lanes = vector_loop(reduce, fewest_lanes_);
    const bool is_pool = reduce.factors.size() == 1;
    if (!lanes || (uses(last, *lanes) && !is_pool)) return lanes;
    const std::optional<Loop> contiguous = unit_loop(reduce.target.at[natural.back()]);
    const bool serves = contiguous && contiguous->extent >= fewest_lanes_ &&
                        (is_pool ? !is_windowed(reduce, *contiguous) : !uses(last, *contiguous));
    return serves ? contiguous : lanes;
  }

  /// A batch of products that outgrows its factors keeps each matrix together, for the step that reads it back.
  Axes with_batch_outermost(const Reduce& reduce, Axes order) const {
    const Access& first = reduce.factors.front();
    const Access& last = reduce.factors.back();
    const auto read_of = [&](const Access& factor) {
      return std::min(states_[factor.value].stored, element_count(extents_of(loops_of(factor.at))));
    };
    if (states_[reduce.target.value].stored <= std::max(read_of(first), read_of(last))) return order;
    std::stable_partition(order.begin(), order.end(), [&](int64_t axis) {
      const auto moves_both = [&](const Loop& loop) { return uses(first, loop) && uses(last, loop); };
      return std::ranges::any_of(loops_of({reduce.target.at[axis]}), moves_both);
    });
    return order;
  }

  /// Has the access read its value with `loop` innermost, from a copy if need be.
  void put_innermost(Access& access, const Loop& loop, const Command& site) {
    const ValueId source = access.value;
    const Axes layout = with_innermost(program_.values[source].layout, access.at, loop);
    decide(source, layout);
    if (!uses(access, loop) || stride_along(program_, access, loop) == 1) return;
    if constexpr (!kFastPathsPart.is_built) {
      access.value = in_layout(source, layout, site);
    } else if (can_lie_along(program_, access, loop)) {
      read_shared_copy(access, loop, site);
    }
  }

  /// Both gradients of a product want the same copy. One that a turn makes is for that scan alone.
  void read_shared_copy(Access& access, const Loop& loop, const Command& site) {
    const ValueId source = access.value;
    Command copy{copy_along(program_, access, loop), site.origin, site.phase};
    add_state_like(source);
    const auto lies_alike = [&](ValueId other) {
      const ValueInfo& info = program_.values[access.value];
      return program_.values[other].shape == info.shape && program_.values[other].layout == info.layout;
    };
    std::vector<ValueId>& earlier = states_[source].copies[static_cast<int>(site.phase)];
    if (const auto same = std::ranges::find_if(earlier, lies_alike); same != earlier.end()) {
      access.value = *same;
      return;
    }
    if (!states_[source].in_turn) earlier.push_back(access.value);
    program_.commands.push_back(std::move(copy));
  }

  /// For the copy that was just added.
  void add_state_like(ValueId source) {
    states_.push_back({.decided = true, .stored = size_of(source), .in_turn = states_[source].in_turn});
  }

  /// For a reduction whose vectors run along `lanes` of its result and its last factor.
  void lay_out_factors(Reduce& reduce, const Loop& lanes, const Command& site) {
    Access& first = reduce.factors.front();
    const Access& last = reduce.factors.back();
    const bool lane_wise = uses(first, lanes);
    if (options_.choose_layouts && lane_wise) {
      put_innermost(first, lanes, site);
    } else if (options_.choose_layouts) {
      if (const std::optional<Loop> depth = deep_loop(reduce)) put_innermost(first, *depth, site);
    }
    // The constant RHS of a GEMM is packed from wherever it lies, so it needs no copy before that.
    const bool is_packed = !lane_wise && shows_constant(last.value);
    if (!is_decided(last.value) && is_decided(first.value) && !is_packed)
      decide(last.value, with_innermost(order_like(last.at, first), last.at, lanes));
    // Rather than be transposed in every turn of a scan, the RHS is copied once.
    const bool serves_every_turn = states_[first.value].in_turn && !states_[last.value].in_turn;
    const bool needs_lanes =
        lane_wise ? is_float_product(program_, reduce) : serves_every_turn && !shows_constant(last.value);
    if (options_.choose_layouts && needs_lanes) put_innermost(reduce.factors.back(), lanes, site);
  }

  /// Lays out a product with its vectors along any loop. If that is the leading digit of an axis of the result, it
  /// returns the copy that joins the digits again.
  std::optional<Map> lay_out_along(Reduce& reduce, const Loop& lanes, const Axes& order, const Command& site) {
    for (Access& factor : reduce.factors) put_innermost(factor, lanes, site);
    const ValueId result = reduce.target.value;
    if (ends_axis(reduce.target.at, lanes)) {
      decide(result, with_innermost(order, reduce.target.at, lanes));
      return std::nullopt;
    }
    program_.values[result].layout = order;
    Map join = copy_along(program_, reduce.target, lanes);
    add_state_like(result);
    std::swap(join.operands.front(), join.target);
    return join;
  }

  /// The loop along which the first factor lies, if the two are multiplied element by element.
  std::optional<Loop> elementwise_loop(const Reduce& reduce) {
    const Access& first = reduce.factors.front();
    const Indices& last = reduce.factors.back().at;
    if (!is_float_product(program_, reduce) || !is_decided(first.value)) return std::nullopt;
    const Loops loops = in_memory_order(program_, first, loops_of(first.at));
    if (loops.empty() || !std::ranges::is_permutation(loops, loops_of(last))) return std::nullopt;
    const bool serves = stride_along(program_, first, loops.back()) == 1 && ends_axis(last, loops.back());
    return serves ? std::optional(loops.back()) : std::nullopt;
  }

  /// Returns a copy that has to follow it, if any.
  std::optional<Map> visit_reduce(Reduce& reduce, const Command& site) {
    const ValueId result = reduce.target.value;
    const Axes natural = natural_order(reduce.target.at, largest_of({reduce.factors.data(), 1}));
    std::optional<Loop> lanes = lanes_for(reduce, natural);
    if (kFastPathsPart.is_built && options_.choose_layouts) {
      if (const std::optional<Loop> wider = wider_loop(program_, reduce, lanes))
        return lay_out_along(reduce, *wider, natural, site);
      // Where the result has no loop for the vectors, the factors must share one.
      std::optional<Loop> shared = summed_lanes(program_, reduce);
      if (!shared && !lanes) shared = elementwise_loop(reduce);
      if (shared) {
        for (Access& factor : reduce.factors) put_innermost(factor, *shared, site);
        lanes.reset();
      }
    }
    Axes order = with_batch_outermost(reduce, natural);
    if (lanes) order = with_innermost(order, reduce.target.at, *lanes);
    const bool may_follow = !lanes || suits(reduce, *lanes, program_.values[result].layout_like);
    decide(result, may_follow ? wanted_order(result, order) : order);
    if (reduce.winner != kNoValue) decide(reduce.winner, program_.values[result].layout);
    if (lanes && stride_along(program_, reduce.target, *lanes) == 1 && uses(reduce.factors.back(), *lanes))
      lay_out_factors(reduce, *lanes, site);
    return std::nullopt;
  }

  /// Marks what scans read, and the operands of the elementwise commands that lead there, so that these still fuse.
  void mark_scanned(const std::vector<Command>& commands) {
    for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
      if (const auto* scan = command->as<Scan>()) {
        for (const Scan::Stack& input : scan->inputs) states_[input.whole].is_scanned = true;
        mark_scanned(scan->body);
      } else if (const auto* map = command->as<Map>(); map != nullptr && states_[map->target.value].is_scanned) {
        for (const Access& operand : map->operands) states_[operand.value].is_scanned |= operand.at == map->target.at;
      }
    }
  }

  void fix_layout(ValueId value, Axes layout) {
    program_.values[value].layout = std::move(layout);
    states_[value].decided = true;
  }

  /// States are row-major, and each entry of a stack lies together.
  void visit_scan(Scan& scan, const Command& site) {
    for (Scan::State& state : scan.states) {
      state.initial = in_layout(state.initial, row_major(state.initial), site);
      fix_layout(state.current, row_major(state.current));
      fix_layout(state.last, row_major(state.last));
      program_.values[state.next].layout_like = state.current;
    }
    for (Scan::Stack& input : scan.inputs) {
      decide(input.whole, row_major(input.whole));
      const Axes layout = with_first_outermost(program_.values[input.whole].layout);
      input.whole = in_layout(input.whole, layout, site);
      fix_layout(input.entry, entry_layout(layout));
    }
    for (const ValueId parameter : parameters_of(scan)) states_[parameter].in_turn = true;
    for (const Command& command : scan.body) {
      for (const ValueId written : writes_of(command)) states_[written].in_turn = true;
    }

    std::vector<Command> outer = std::exchange(program_.commands, {});
    for (Command& command : scan.body) visit(command);
    settle_results(scan, site);
    std::vector<Command> body = std::exchange(program_.commands, std::move(outer));
    visited_bodies_.push_back(std::exchange(scan.body, {}));
    keep_what_varies(scan, std::move(body));
  }

  /// A turn writes each entry straight into its stack, and its next states beside the current ones. So these must be
  /// values of its own, except that it can start from a state that lies in a stack.
  void settle_results(Scan& scan, const Command& site) {
    std::set<ValueId> writable;
    for (const Command& command : program_.commands) {
      for (const ValueId written : writes_of(command)) writable.insert(written);
    }
    for (Scan::State& state : scan.states)
      state.next = in_layout(state.next, row_major(state.next), site, !writable.contains(state.next));
    for (const Scan::State& state : scan.states) writable.insert(state.current);
    for (Scan::Stack& output : scan.outputs) {
      decide(output.entry, row_major(output.entry));
      const Axes layout = program_.values[output.entry].layout;
      output.entry = in_layout(output.entry, layout, site, writable.erase(output.entry) == 0);
      fix_layout(output.whole, stack_layout(layout));
    }
  }

  /// Makes `commands` the scan's body, but for the copies that are the same in every turn. Those go before it.
  void keep_what_varies(Scan& scan, std::vector<Command> commands) {
    const std::vector<ValueId> results = results_of(scan);
    for (Command& command : commands) {
      const ValueId written = writes_of(command).front();
      const bool varies = states_[written].in_turn || std::ranges::count(results, written) > 0;
      (varies ? scan.body : program_.commands).push_back(std::move(command));
    }
  }

  /// Outputs are row-major values of their own; an update lies as its variable does.
  void settle_boundary() {
    std::vector<bool> taken(program_.values.size());
    const auto own_value = [&](ValueId value, const Axes& layout, const Command& site) {
      const bool shared = taken[value] || program_.values[value].role != Role::Computed;
      const ValueId result = in_layout(value, layout, site, shared);
      if (result == value) taken[value] = true;
      return result;
    };
    const Command site{{}, 0, program_.commands.empty() ? Phase::Forward : program_.commands.back().phase};
    for (ValueId& output : program_.outputs) output = own_value(output, row_major(output), site);
    for (Update& update : program_.updates) {
      decide(update.variable, program_.values[update.value].layout);
      update.value = own_value(update.value, Axes(program_.values[update.variable].layout), site);
    }
    for (auto value = static_cast<ValueId>(states_.size()); value-- > 0;) {
      if (states_[value].shows != nullptr) decide(value, row_major(value));
    }
  }

  Program& program_;
  const CompileOptions& options_;
  int64_t fewest_lanes_;
  std::vector<State> states_;
  std::vector<std::vector<Command>> visited_bodies_;  ///< `State::shows` may point into them.
};

}  // namespace

void choose_layouts(Program& program, const CompileOptions& options, const Target& target) {
  LayoutChooser(program, options, target).run();
}

}  // namespace regio
