#include "tools/libregio/recipe/probe/axis_trace.hpp"

#include <algorithm>

namespace regio {
namespace {

using AxisParts = std::vector<std::optional<AxisPart>>;  // by value

/// Where a loop moves the target: the axis, and by how much.
std::optional<AxisPart> place_of(const Loop& loop, const Indices& target) {
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const int64_t step = std::abs(target[axis].factor_of(loop));
    if (step != 0) return AxisPart{static_cast<int64_t>(axis), step, loop.extent};
  }
  return std::nullopt;
}

bool walks(const Index::Term& term, const AxisPart& part) {
  const int64_t step = std::abs(term.factor);
  return term.loop.extent > 1 && step < part.step * part.extent && step * term.loop.extent > part.step;
}

/// The part of the target that a part of an operand turns into. The loops that walk it must stay together.
std::optional<AxisPart> carried(const AxisPart& part, const Indices& operand, const Indices& target) {
  std::optional<AxisPart> result;
  for (const Index::Term& term : operand[part.axis].terms()) {
    if (!walks(term, part)) continue;
    const int64_t step = std::abs(term.factor);
    const std::optional<AxisPart> place = place_of(term.loop, target);
    if (!place || place->step * part.step % step != 0) return std::nullopt;
    const AxisPart moved{place->axis, place->step * part.step / step, part.extent};
    if (result && (result->axis != moved.axis || result->step != moved.step)) return std::nullopt;
    result = moved;
  }
  return result;
}

void carry(const Access& operand, const Access& target, AxisParts& parts) {
  const auto from = [&](ValueId value, const Indices& at) {
    if (parts[value] && !parts[target.value]) parts[target.value] = carried(*parts[value], at, target.at);
  };
  from(operand.value, operand.at);
  for (const Lookup& lookup : operand.lookups) from(lookup.table, lookup.at);
}

/// The first axis of a layer's result along which the weight moves, and the input never moves alone.
std::optional<AxisPart> features_of(const Reduce& layer, const std::vector<bool>& weights) {
  const Loops of_weight = loops_of(layer.factors[weights[layer.factors[0].value] ? 0 : 1].at);
  for (size_t axis = 0; axis < layer.target.at.size(); ++axis) {
    const Index coordinate = layer.target.at[axis].simplified();
    const Loops loops = loops_of(Indices{coordinate});
    if (!loops.empty() && without(loops, of_weight).empty()) {
      return AxisPart{static_cast<int64_t>(axis), 1, coordinate.extent()};
    }
  }
  return std::nullopt;
}

void carry_through(const std::vector<Command>& commands, const std::vector<bool>* weights, AxisParts& parts);

/// A turn's entry lacks the first axis of the whole.
void carry_through(const Scan& scan, const std::vector<bool>* weights, AxisParts& parts) {
  const auto shifted = [](std::optional<AxisPart> part, int64_t by) {
    if (part) part->axis += by;
    return part && part->axis >= 0 ? part : std::nullopt;
  };
  for (const Scan::Stack& input : scan.inputs) parts[input.entry] = shifted(parts[input.whole], -1);
  for (const Scan::State& state : scan.states) parts[state.current] = parts[state.initial];
  carry_through(scan.body, weights, parts);
  for (const Scan::State& state : scan.states) {
    if (state.last != kNoValue) parts[state.last] = parts[state.next];
  }
  for (const Scan::Stack& output : scan.outputs) parts[output.whole] = shifted(parts[output.entry], 1);
}

/// With `weights`, each layer starts the trail anew, at its features.
void carry_through(const std::vector<Command>& commands, const std::vector<bool>* weights, AxisParts& parts) {
  for (const Command& command : commands) {
    match(
        command.body,
        [&](const Raster& raster) {
          for (const Copy& copy : raster.copies) carry(copy.source, copy.target, parts);
        },
        [&](const Map& map) {
          for (const Access& operand : map.operands) carry(operand, map.target, parts);
        },
        [&](const Reduce& reduce) {
          for (const Access& factor : reduce.factors) carry(factor, reduce.target, parts);
          if (weights != nullptr && multiplies_by_weight(command, *weights)) {
            parts[reduce.target.value] = features_of(reduce, *weights);
          }
        },
        [&](const Scan& scan) { carry_through(scan, weights, parts); }, [](const Host&) {});
  }
}

/// Whether each position of the operand's part goes to the same one of the target's.
bool keeps_positions(const Access& operand, const Access& target, const AxisParts& parts) {
  const auto keeps = [&](ValueId value, const Indices& at) {
    if (!parts[value]) return true;
    const AxisPart& part = *parts[value];
    const auto reverses = [&](const Index::Term& term) { return walks(term, part) && term.factor < 0; };
    return parts[target.value] && carried(part, at, target.at) == parts[target.value] &&
           std::ranges::none_of(at[part.axis].terms(), reverses);
  };
  const auto leaves_alone = [&](const Access& access) {
    return std::ranges::all_of(access.lookups, [&](const Lookup& lookup) {
      return keeps(lookup.table, lookup.at) && !(parts[access.value] && parts[access.value]->axis == lookup.axis);
    });
  };
  return keeps(operand.value, operand.at) && leaves_alone(operand) && leaves_alone(target);
}

bool reduces_along(const Reduce& reduce, const Access& factor, const AxisParts& parts) {
  if (!parts[factor.value]) return false;
  const AxisPart& part = *parts[factor.value];
  return std::ranges::any_of(factor.at[part.axis].terms(), [&](const Index::Term& term) {
    return walks(term, part) && !place_of(term.loop, reduce.target.at);
  });
}

Mixing::Kind mixing_in(const Command& command, const AxisParts& parts) {
  Mixing::Kind kind = Mixing::None;
  const auto unless = [&](bool is_apart, Mixing::Kind doubt = Mixing::Possible) {
    if (!is_apart) kind = std::max(kind, doubt);
  };
  match(
      command.body,
      [&](const Raster& raster) {
        for (const Copy& copy : raster.copies) unless(keeps_positions(copy.source, copy.target, parts));
      },
      [&](const Map& map) {
        for (const Access& operand : map.operands) unless(keeps_positions(operand, map.target, parts));
      },
      [&](const Reduce& reduce) {
        for (const Access& factor : reduce.factors) {
          unless(keeps_positions(factor, reduce.target, parts));
          unless(!reduces_along(reduce, factor, parts),
                 reduce.combine == Combine::Sum ? Mixing::Certain : Mixing::Range);
        }
      },
      [&](const Scan& scan) {
        for (const Scan::Stack& input : scan.inputs) unless(!parts[input.whole] || parts[input.entry]);
        for (const Command& inner : scan.body) kind = std::max(kind, mixing_in(inner, parts));
      },
      [&](const Host& host) {
        for (const ValueId input : host.inputs) unless(!parts[input]);
      });
  return kind;
}

}  // namespace

std::vector<bool> weight_values(const Program& program) {
  std::vector<bool> weights(program.values.size());
  std::vector<bool> varies(program.values.size());
  for (size_t id = 0; id < program.values.size(); ++id) {
    varies[id] = program.values[id].role == Role::Input;
    weights[id] = !varies[id] && !program.values[id].name.empty();  // a rule's own constants have no name
  }
  for (const Command& command : program.commands) {
    const std::vector<ValueId> reads = reads_of(command);
    for (const ValueId written : writes_of(command)) {
      varies[written] = std::ranges::any_of(reads, [&](ValueId read) -> bool { return varies[read]; });
      weights[written] =
          !varies[written] && std::ranges::any_of(reads, [&](ValueId read) -> bool { return weights[read]; });
    }
  }
  return weights;
}

bool multiplies_by_weight(const Command& command, const std::vector<bool>& weights) {
  const auto* reduce = command.as<Reduce>();
  return reduce != nullptr && reduce->factors.size() == 2 &&
         weights[reduce->factors[0].value] != weights[reduce->factors[1].value];
}

std::optional<AxisPart> follow_axis(const Program& program, ValueId source, int64_t axis, ValueId target) {
  AxisParts parts(program.values.size());
  parts[source] = AxisPart{axis, 1, program.values[source].shape[axis]};
  carry_through(program.commands, nullptr, parts);
  return parts[target];
}

std::optional<AxisPart> follow_features(const Program& program, ValueId target) {
  const std::vector<bool> weights = weight_values(program);
  AxisParts parts(program.values.size());
  carry_through(program.commands, &weights, parts);
  return parts[target];
}

Mixing find_mixing(const Program& program, const std::map<ValueId, int64_t>& axes,
                   const std::vector<ValueId>& results) {
  AxisParts parts(program.values.size());
  for (const auto& [value, axis] : axes) parts[value] = AxisPart{axis, 1, program.values[value].shape[axis]};
  carry_through(program.commands, nullptr, parts);

  using Found = std::pair<Mixing::Kind, int32_t>;  // with its origin
  std::vector<Found> behind(program.values.size());
  const auto surest = [&](Found found, const std::vector<ValueId>& values) {
    for (const ValueId value : values) found = behind[value].first >= found.first ? behind[value] : found;
    return found;
  };
  for (const Command& command : program.commands) {
    const Found found = surest({mixing_in(command, parts), command.origin}, reads_of(command));
    for (const ValueId written : writes_of(command)) behind[written] = found;
  }
  const auto [kind, origin] = surest({}, results);
  return {kind, program.origins[origin]};
}

}  // namespace regio
