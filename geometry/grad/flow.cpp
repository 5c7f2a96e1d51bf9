#include "geometry/grad/flow.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "geometry/grad/derivatives.hpp"
#include "geometry/grad/gradient.hpp"

namespace regio {
namespace {

using EdgesOf = std::vector<ValueId> (*)(const Builder&, const Command&);

/// The values that a command's result depends on, as far as differentiation is concerned.
std::vector<ValueId> dependencies(const Builder& builder, const Command& command) {
  const GradientOverride* replaced = builder.gradient_override(writes_of(command).front());
  std::vector<ValueId> inputs = replaced != nullptr ? replaced->inputs : reads_of(command);
  std::erase(inputs, kNoValue);
  return inputs;
}

ValueFlags flags_for(const Builder& builder, const Values& values) {
  ValueFlags flags(builder.program().values.size());
  for (const Value& value : values) flags[value.id()] = true;
  return flags;
}

ValueFlags downstream_of(const Builder& builder, const Values& sources, EdgesOf edges) {
  ValueFlags reached = flags_for(builder, sources);
  flag_downstream(builder.program().commands, reached, [&](const Command& command) { return edges(builder, command); });
  return reached;
}

ValueFlags upstream_of(const Builder& builder, const Values& sinks, EdgesOf edges) {
  ValueFlags reached = flags_for(builder, sinks);
  flag_upstream(builder.program().commands, reached, [&](const Command& command) { return edges(builder, command); });
  return reached;
}

/// Why a command that a gradient reaches cannot pass it on; empty if it can.
std::string obstacle_of(const Builder& builder, const Command& command) {
  if (const GradientOverride* replaced = builder.gradient_override(writes_of(command).front()))
    return replaced->obstacle;
  return match(
      command.body,
      [](const Raster& raster) {
        for (const Copy& copy : raster.copies) {
          if (copy.combine > Combine::Sum) return text("scattering by {} has no gradient", name_of(copy.combine));
        }
        return std::string();
      },
      [](const Map&) { return std::string(); }, [](const Reduce&) { return std::string(); },
      [](const Host& host) { return host.name + " has no gradient"; },
      [](const Scan&) { return std::string(); });  // the builder also lists the commands of its body
}

}  // namespace

std::vector<ValueId> gradient_inputs(const Builder& builder, const Command& command) {
  const auto is_discrete = [&](ValueId value) { return !is_float(builder.program().values[value].type); };
  const auto* map = command.as<Map>();
  if (std::ranges::all_of(writes_of(command), is_discrete) || (map != nullptr && is_flat(map->op))) return {};
  std::vector<ValueId> inputs = dependencies(builder, command);
  // A replacement may bridge integers, as a straight-through estimate does, but its own inputs are floats.
  std::erase_if(inputs, is_discrete);
  return inputs;
}

ValueFlags on_gradient_path(const Values& outputs, const Values& targets) {
  const Builder& builder = targets.front().builder();
  ValueFlags on_path = downstream_of(builder, targets, gradient_inputs);
  const ValueFlags needed = upstream_of(builder, outputs, gradient_inputs);
  for (size_t value = 0; value < on_path.size(); ++value) {
    on_path[value] = on_path[value] && needed[value] && is_float(builder.program().values[value].type);
  }
  return on_path;
}

ValueFlags only_choosing(const Values& outputs, const Values& targets) {
  ValueFlags flags = upstream_of(targets.front().builder(), outputs, dependencies);
  const ValueFlags on_path = on_gradient_path(outputs, targets);
  for (size_t value = 0; value < flags.size(); ++value) flags[value] = flags[value] && !on_path[value];
  return flags;
}

std::vector<std::string> gradient_blockers(const Values& outputs, const Values& targets) {
  if (targets.empty()) return {};
  const Builder& builder = targets.front().builder();
  const Program& program = builder.program();
  const ValueFlags on_path = on_gradient_path(outputs, targets);
  const ValueFlags matters = upstream_of(builder, outputs, dependencies);

  // Zero is the true gradient of what is only compared or rounded. That is a fault only if no weight at all can learn.
  Values stranded = targets;
  if (std::ranges::any_of(targets, [&](Value target) { return on_path[target.id()]; })) stranded.clear();
  std::erase_if(stranded,
                [&](Value target) { return !matters[target.id()] || program.values[target.id()].role == Role::Input; });
  const ValueFlags after_stranded = downstream_of(builder, stranded, gradient_inputs);

  std::vector<std::string> blockers;
  std::set<std::string> listed;
  for (const Command& command : program.commands) {
    std::string why;
    const std::vector<ValueId> passed = gradient_inputs(builder, command);
    if (any_flagged(writes_of(command), on_path) && any_flagged(passed, on_path)) {
      why = obstacle_of(builder, command);
    } else if (passed.empty() && any_flagged(writes_of(command), matters) &&
               any_flagged(dependencies(builder, command), after_stranded)) {
      why = "its result is rounded or discrete, so no gradient reaches the weights before it";
    }
    if (why.empty()) continue;
    const std::string& origin = program.origins[command.origin];
    const std::string line = text("{}{}{}. Train only the weights after it", origin, origin.empty() ? "" : ": ", why);
    if (listed.insert(line).second) blockers.push_back(line);
  }
  return blockers;
}

}  // namespace regio
