// A result lies in memory in the order in which its largest operand is walked; a product or a window puts the loop
// that it vectorises innermost; a gradient lies as its value does. Weights follow their first reader.
#include <algorithm>
#include <map>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

/// A shorter loop wastes most of a vector; only a window has nothing better.
constexpr int64_t kFewestLanes = 4;

/// The loop that steps through an axis one by one, if there is one.
std::optional<Loop> unit_loop(const Index& coordinate) {
  for (const Index::Term& term : coordinate.terms()) {
    if (term.factor == 1) return term.loop;
  }
  return std::nullopt;
}

/// The loop that a product or a window is best vectorised along.
std::optional<Loop> vector_loop(const Reduce& reduce) {
  const bool slides = has_window(reduce);
  std::optional<Loop> best;
  int best_merit = 0;
  for (size_t axis = 0; axis < reduce.target.at.size(); ++axis) {
    const std::optional<Loop> loop = unit_loop(reduce.target.at[axis]);
    if (!loop || loop->extent < (slides && axis > 0 ? 2 : kFewestLanes) || is_windowed(reduce, *loop)) continue;
    const bool in_first = uses(reduce.factors.front(), *loop);
    const bool in_last = uses(reduce.factors.back(), *loop);
    const int merit = !in_first && in_last ? 3 : in_first && in_last ? (slides && axis > 0 ? 2 : 0) : slides ? 0 : 1;
    if (merit >= std::max(best_merit, 1)) std::tie(best, best_merit) = std::pair(loop, merit);
  }
  return best;
}

/// `order` with the axis that `loop` walks moved to the end.
Axes with_innermost(Axes order, const Indices& at, const Loop& loop) {
  const auto found = std::ranges::find_if(order, [&](int64_t axis) { return at[axis].factor_of(loop) != 0; });
  if (found != order.end()) std::rotate(found, found + 1, order.end());
  return order;
}

class LayoutChooser {
 public:
  LayoutChooser(Program& program, const CompileOptions& options) : program_(program), options_(options) {
    for (ValueInfo& value : program.values) {
      value.layout = all_axes(std::ssize(value.shape));
      const bool fixed = value.role == Role::Input || (!options.choose_layouts && value.role != Role::Variable);
      states_.push_back({fixed, element_count(value.shape)});
    }
    for (const ValueId output : program.outputs) states_[output].is_output = true;
    for (const Update& update : program.updates) program.values[update.value].layout_like = update.variable;
  }

  void run() {
    std::vector<Command> commands = std::move(program_.commands);
    program_.commands.clear();
    program_.commands.reserve(commands.size());
    for (Command& command : commands) {
      if (auto* raster = command.as<Raster>()) {
        follow_conditions(*raster, command);
        visit_raster(*raster, view_of(command));
      } else if (const auto* map = command.as<Map>()) {
        visit_map(*map);
      } else if (command.as<Reduce>() != nullptr) {
        visit_reduce(command);
      } else {
        for (ValueId& input : command.as<Host>()->inputs) input = in_layout(input, row_major(input), command);
      }
      for (const ValueId written : writes_of(command)) {
        if (states_[written].shows == nullptr) decide(written, row_major(written));
      }
      for (const ValueId read : view_of(command) == nullptr ? reads_of(command) : std::vector<ValueId>()) {
        if (!is_decided(read)) decide(read, row_major(read));
      }
      program_.commands.push_back(command);
    }
    settle_boundary();
  }

 private:
  struct State {
    bool decided = false;
    int64_t stored = 0;           ///< The elements behind it: fewer than its own for a broadcast.
    const Copy* shows = nullptr;  ///< For a view of a weight, which waits for a reader to decide both.
    bool is_output = false;
  };

  Axes row_major(ValueId value) const { return all_axes(std::ssize(program_.values[value].shape)); }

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
    Axes order = all_axes(std::ssize(at));
    std::vector<size_t> places;
    std::multimap<int64_t, int64_t> by_stride;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      int64_t stride = 0;
      for (const Loop& loop : loops_of({at[axis]})) {
        const int64_t along = stride_or_lookup(model, loop);
        if (along != 0 && (stride == 0 || loop.extent >= kFewestLanes)) stride = std::abs(along);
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
      const bool stays = !options_.choose_layouts || (info.role == Role::Constant && !options_.expand_constants &&
                                                      info.constant.size_bytes() > (64 << 10));
      if (!stays) info.layout = layout;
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
    return largest == nullptr ? all_axes(std::ssize(at)) : order_like(at, *largest);
  }

  /// `value` itself if it lies as `layout` says, or else a copy that does.
  ValueId in_layout(ValueId value, const Axes& layout, const Command& site, bool always_copy = false) {
    decide(value, layout);
    const Shape shape = program_.values[value].shape;
    const bool fits = strides_of(shape, layout) == strides_of(shape, program_.values[value].layout);
    if ((fits && !always_copy) || element_count(shape) == 0) return value;
    program_.commands.push_back(copy_of(program_, value, layout, site));
    states_.push_back({true, element_count(shape)});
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

  void visit_reduce(Command& command) {
    Reduce& reduce = *command.as<Reduce>();
    Access& first = reduce.factors.front();
    const Access& last = reduce.factors.back();
    const Indices& out = reduce.target.at;
    std::optional<Loop> lanes = vector_loop(reduce);
    Axes order = natural_order(out, {first});
    // Of the loops that move the first factor alone, the best is the one along which it lies.
    if (const std::optional<Loop> inner = lanes && !uses(last, *lanes) ? unit_loop(out[order.back()]) : std::nullopt;
        inner && inner->extent >= kFewestLanes && !uses(last, *inner)) {
      lanes = inner;
    }
    // A stack of products that outgrows its factors keeps each matrix together, for the step that reads it back.
    const int64_t size = states_[reduce.target.value].stored;
    if (size > states_[first.value].stored && size > states_[last.value].stored) {
      std::stable_partition(order.begin(), order.end(), [&](int64_t axis) {
        const std::optional<Loop> loop = unit_loop(out[axis]);
        return loop && uses(first, *loop) && uses(last, *loop);
      });
    }
    if (lanes) order = with_innermost(order, out, *lanes);
    if (lanes && !suits(reduce, program_.values[reduce.target.value].layout_like)) decide(reduce.target.value, order);
    decide_result(reduce.target.value, order);
    if (reduce.winner != kNoValue) decide(reduce.winner, program_.values[reduce.target.value].layout);
    if (!lanes || stride_along(program_, reduce.target, *lanes) != 1 || !uses(last, *lanes)) return;

    const bool lane_wise = uses(first, *lanes);
    if (const std::optional<Loop> depth = lane_wise ? std::nullopt : deep_loop(reduce);
        depth && options_.choose_layouts)
      first.value =
          in_layout(first.value, with_innermost(program_.values[first.value].layout, first.at, *depth), command);
    if (lane_wise && options_.choose_layouts &&
        !(is_decided(first.value) && stride_along(program_, first, *lanes) == 1)) {
      first.value =
          in_layout(first.value, with_innermost(program_.values[first.value].layout, first.at, *lanes), command);
    }
    // The constant factor of a matrix product is packed from wherever it lies, so it needs no copy before that.
    if (!is_decided(last.value) && is_decided(first.value) && (lane_wise || !shows_constant(last.value))) {
      decide(last.value, with_innermost(order_like(last.at, first), last.at, *lanes));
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
  std::vector<State> states_;
};

}  // namespace

void choose_layouts(Program& program, const CompileOptions& options) { LayoutChooser(program, options).run(); }

}  // namespace regio
