#include "geometry/builder/scan.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/element.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

Shape stacked_shape(int64_t length, Shape entry) {
  entry.insert(entry.begin(), length);
  return entry;
}

Shape entry_shape(Value whole) {
  Shape shape = whole.shape();
  shape.erase(shape.begin());
  return shape;
}

Turn checked_turn(const Turn& in, const std::function<Turn(const Turn&)>& body) {
  Turn out = body(in);
  const auto alike = [](Value a, Value b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); };
  if (!std::ranges::equal(in.states, out.states, alike)) fail("the states of a scan must keep their types and shapes");
  return out;
}

Turn unrolled_scan(const Turn& start, const std::function<Turn(const Turn&)>& body, int64_t length, bool reversed) {
  Values states = start.states;
  std::vector<std::vector<Piece>> stacks;
  for (int64_t done = 0; done < length; ++done) {
    const int64_t t = reversed ? length - 1 - done : done;
    Turn in{states};
    for (const Value& sequence : start.entries) {
      const Indices i = indices(entry_shape(sequence));
      in.entries.push_back(raster(i, sequence(join({t}, i))));
    }
    const Turn out = checked_turn(in, body);
    states = out.states;
    stacks.resize(out.entries.size());
    for (size_t k = 0; k < stacks.size(); ++k) {
      Piece& piece = stacks[k].emplace_back(whole(out.entries[k]));
      piece.at = join({t}, piece.at);
    }
  }
  Turn end{states};
  for (const std::vector<Piece>& pieces : stacks)
    end.entries.push_back(assemble(stacked_shape(length, pieces.front().source.value.shape()), pieces));
  return end;
}

/// With those that only its gradient needs.
std::vector<ValueId> operands_behind(const Builder& builder, const Command& command) {
  std::vector<ValueId> operands = reads_of(command);
  if (const GradientOverride* replaced = builder.gradient_override(writes_of(command).front()))
    operands.insert(operands.end(), replaced->inputs.begin(), replaced->inputs.end());
  return operands;
}

}  // namespace

std::vector<Command> commands_between(const Builder& builder, const std::set<ValueId>& parameters,
                                      const std::vector<ValueId>& results) {
  const std::vector<Command>& all = builder.program().commands;
  std::set<int64_t> leading;
  for (std::vector<ValueId> pending = results; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    const bool is_older = value < *parameters.begin();
    if (is_older || parameters.contains(value) || builder.producer(value) < 0) continue;
    if (!leading.insert(builder.producer(value)).second) continue;
    for (const ValueId operand : operands_behind(builder, all[builder.producer(value)])) pending.push_back(operand);
  }
  std::set<ValueId> varying = parameters;
  std::vector<Command> between;
  for (const int64_t number : leading) {
    const auto varies = [&](ValueId operand) { return varying.contains(operand); };
    if (std::ranges::none_of(operands_behind(builder, all[number]), varies)) continue;
    for (const ValueId written : writes_of(between.emplace_back(all[number]))) varying.insert(written);
  }
  return between;
}

Turn emit_scan(Builder& builder, Scan loop) {
  std::vector<Builder::Result> kinds;
  for (const ValueId result : results_of(loop)) {
    const ValueInfo& info = builder.program().values[result];
    const bool is_state = kinds.size() < loop.states.size();
    kinds.push_back({info.type, is_state ? info.shape : stacked_shape(loop.length, info.shape)});
  }
  if (kinds.empty()) return {};
  const auto states = std::ssize(loop.states);
  const Values written = builder.emit({std::move(loop)}, kinds, false);
  return {Values(written.begin(), written.begin() + states), Values(written.begin() + states, written.end())};
}

Turn scan(const Turn& start, const std::function<Turn(const Turn&)>& body, bool reversed) {
  ensure(!start.entries.empty(), "a scan has a tensor to go through");
  Builder& builder = start.entries.front().builder();
  const int64_t length = start.entries.front().extent(0);
  for (const Value& sequence : start.entries) {
    if (sequence.extent(0) != length) fail("cannot scan {} entries along with {}", length, sequence.extent(0));
  }
  if (length > 0 && length <= kShortScan) return unrolled_scan(start, body, length, reversed);

  Turn in;
  for (const Value& state : start.states) in.states.push_back(builder.placeholder(state.dtype(), state.shape()));
  for (const Value& sequence : start.entries)
    in.entries.push_back(builder.placeholder(sequence.dtype(), entry_shape(sequence)));
  const Turn out = checked_turn(in, body);
  if (length == 0) {
    Turn end{start.states};
    for (const Value& entry : out.entries)
      end.entries.push_back(empty_value(builder, entry.dtype(), stacked_shape(0, entry.shape())));
    return end;
  }

  Scan loop{length, reversed};
  for (size_t k = 0; k < in.states.size(); ++k)
    loop.states.push_back({start.states[k].id(), in.states[k].id(), out.states[k].id()});
  for (size_t k = 0; k < in.entries.size(); ++k) loop.inputs.push_back({start.entries[k].id(), in.entries[k].id()});
  for (const Value& entry : out.entries) loop.outputs.push_back({kNoValue, entry.id()});
  const std::vector<ValueId> parameters = parameters_of(loop);
  loop.body = commands_between(builder, {parameters.begin(), parameters.end()}, results_of(loop));
  return emit_scan(builder, std::move(loop));
}

}  // namespace regio
