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

namespace regio {
namespace {

/// The loop that steps through an axis one by one, if there is one.
std::optional<Loop> unit_loop(const Index& coordinate) {
  for (const Index::Term& term : coordinate.terms()) {
    if (term.factor == 1) return term.loop;
  }
  return std::nullopt;
}

/// What a kernel does with its factors when its vectors run along a loop of the result. The best comes last.
enum class Vectorization : uint8_t {
  None,
  FirstFactor,  ///< A GEMM with the factors' roles exchanged, which has to pack the activations.
  LaneWise,     ///< Both factors are vectors, as along the channels of a depthwise convolution or a pool.
  LastFactor,   ///< A GEMM: the first factor is broadcast over vectors of the packed RHS.
};

Vectorization vectorization_along(const Reduce& reduce, size_t axis, const Loop& loop, int64_t fewest_lanes) {
  // A window cannot take vectors along the axes that it slides over, so even two channels are its best choice.
  const bool slides = has_window(reduce);
  const bool is_window_channel = slides && axis > 0;
  if (loop.extent < (is_window_channel ? 2 : fewest_lanes) || is_windowed(reduce, loop)) return Vectorization::None;
  const bool moves_first = uses(reduce.factors.front(), loop);
  const bool moves_last = uses(reduce.factors.back(), loop);
  if (moves_first && moves_last) return is_window_channel ? Vectorization::LaneWise : Vectorization::None;
  if (moves_last) return Vectorization::LastFactor;
  return slides ? Vectorization::None : Vectorization::FirstFactor;
}

/// The loop that a product or a window is best vectorised along; of equals, the last.
std::optional<Loop> vector_loop(const Reduce& reduce, int64_t fewest_lanes) {
  std::optional<Loop> best_loop;
  Vectorization best = Vectorization::FirstFactor;
  for (size_t axis = 0; axis < reduce.target.at.size(); ++axis) {
    const std::optional<Loop> loop = unit_loop(reduce.target.at[axis]);
    const Vectorization way = loop ? vectorization_along(reduce, axis, *loop, fewest_lanes) : Vectorization::None;
    if (way < best) continue;
    best = way;
    best_loop = loop;
  }
  return best_loop;
}

/// `order` with the axis that `loop` walks moved to the end.
Axes with_innermost(Axes order, const Indices& at, const Loop& loop) {
  const auto found = std::ranges::find_if(order, [&](int64_t axis) { return at[axis].factor_of(loop) != 0; });
  if (found != order.end()) std::rotate(found, found + 1, order.end());
  return order;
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
  };

  /// Decides the layouts of all that the command touches, and appends it to the program.
  void visit(Command& command) {
    match(
        command.body,
        [&](Raster& raster) {
          follow_conditions(raster, command);
          visit_raster(raster, view_of(command));
        },
        [&](Map& map) { visit_map(map); }, [&](Reduce& reduce) { visit_reduce(reduce, command); },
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
  }

  Axes row_major(ValueId value) const { return iota(std::ssize(program_.values[value].shape)); }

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

  void decide_result(ValueId value, const Axes& natural) {
    const ValueId model = program_.values[value].layout_like;
    decide(value, model != kNoValue && is_decided(model) ? program_.values[model].layout : natural);
  }

  /// The order of the largest operand that has a layout.
  Axes natural_order(const Indices& at, const std::vector<Access>& operands) {
    const Access* largest = nullptr;
    for (const Access& operand : operands) {
      if (!is_decided(operand.value)) continue;
      if (largest == nullptr || states_[operand.value].stored > states_[largest->value].stored) largest = &operand;
    }
    return largest == nullptr ? iota(std::ssize(at)) : order_like(at, *largest);
  }

  /// `value` itself if it lies as `layout` says, or else a copy that does.
  ValueId in_layout(ValueId value, const Axes& layout, const Command& site, bool always_copy = false) {
    decide(value, layout);
    const Shape shape = program_.values[value].shape;
    const bool fits = strides_of(shape, layout) == strides_of(shape, program_.values[value].layout);
    if ((fits && !always_copy) || element_count(shape) == 0) return value;
    program_.commands.push_back(copy_of(program_, value, layout, site));
    states_.push_back({.decided = true, .stored = element_count(shape), .in_turn = states_[value].in_turn});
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
      decide_result(largest->target.value, natural_order(largest->target.at, {largest->source}));
    }
  }

  void visit_map(const Map& map) {
    decide_result(map.target.value, natural_order(map.target.at, map.operands));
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
  bool suits(const Reduce& reduce, ValueId model) {
    if (model == kNoValue || !is_decided(model) || !has_window(reduce)) return true;
    Axes layout = program_.values[model].layout;
    std::erase_if(layout, [&](int64_t axis) { return program_.values[model].shape[axis] == 1; });
    const std::optional<Loop> loop = layout.empty() ? std::nullopt : unit_loop(reduce.target.at[layout.back()]);
    return !loop || !is_windowed(reduce, *loop);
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
    if (!lanes || uses(last, *lanes)) return lanes;
    const std::optional<Loop> contiguous = unit_loop(reduce.target.at[natural.back()]);
    const bool serves = contiguous && contiguous->extent >= fewest_lanes_ && !uses(last, *contiguous);
    return serves ? contiguous : lanes;
  }

  /// A batch of products that outgrows its factors keeps each matrix together, for the step that reads it back.
  Axes with_batch_outermost(const Reduce& reduce, Axes order) const {
    const Access& first = reduce.factors.front();
    const Access& last = reduce.factors.back();
    const int64_t size = states_[reduce.target.value].stored;
    if (size <= states_[first.value].stored || size <= states_[last.value].stored) return order;
    std::stable_partition(order.begin(), order.end(), [&](int64_t axis) {
      const auto moves_both = [&](const Loop& loop) { return uses(first, loop) && uses(last, loop); };
      return std::ranges::any_of(loops_of({reduce.target.at[axis]}), moves_both);
    });
    return order;
  }

  /// Has the access read its value with `loop` innermost, from a copy if need be.
  void put_innermost(Access& access, const Loop& loop, const Command& site) {
    access.value = in_layout(access.value, with_innermost(program_.values[access.value].layout, access.at, loop), site);
  }

  /// For a reduction whose vectors run along `lanes` of its result and its last factor.
  void lay_out_factors(Reduce& reduce, const Loop& lanes, const Command& site) {
    Access& first = reduce.factors.front();
    const Access& last = reduce.factors.back();
    const bool lane_wise = uses(first, lanes);
    if (options_.choose_layouts && lane_wise) {
      const bool is_contiguous = is_decided(first.value) && stride_along(program_, first, lanes) == 1;
      if (!is_contiguous) put_innermost(first, lanes, site);
    } else if (options_.choose_layouts) {
      if (const std::optional<Loop> depth = deep_loop(reduce)) put_innermost(first, *depth, site);
    }
    // The constant RHS of a GEMM is packed from wherever it lies, so it needs no copy before that.
    const bool is_packed = !lane_wise && shows_constant(last.value);
    if (!is_decided(last.value) && is_decided(first.value) && !is_packed)
      decide(last.value, with_innermost(order_like(last.at, first), last.at, lanes));
    // Rather than be transposed in every turn of a scan, it is copied once.
    const bool serves_every_turn = states_[first.value].in_turn && !states_[last.value].in_turn;
    if (options_.choose_layouts && serves_every_turn && !shows_constant(last.value))
      put_innermost(reduce.factors.back(), lanes, site);
  }

  void visit_reduce(Reduce& reduce, const Command& site) {
    const ValueId result = reduce.target.value;
    const Axes natural = natural_order(reduce.target.at, {reduce.factors.front()});
    const std::optional<Loop> lanes = lanes_for(reduce, natural);
    Axes order = with_batch_outermost(reduce, natural);
    if (lanes) order = with_innermost(order, reduce.target.at, *lanes);
    if (lanes && !suits(reduce, program_.values[result].layout_like)) decide(result, order);
    decide_result(result, order);
    if (reduce.winner != kNoValue) decide(reduce.winner, program_.values[result].layout);
    if (lanes && stride_along(program_, reduce.target, *lanes) == 1 && uses(reduce.factors.back(), *lanes))
      lay_out_factors(reduce, *lanes, site);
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
