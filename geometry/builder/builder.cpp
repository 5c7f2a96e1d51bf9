#include "geometry/builder/builder.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/convert.hpp"
#include "core/ir/reach.hpp"
#include "geometry/builder/primitives.hpp"
#include "geometry/builder/slice.hpp"
#include "geometry/passes/compile.hpp"

namespace regio {
namespace {

template <class Owner>
void number_loops_of(Owner& owner) {
  Loops seen;
  for_each_index(owner, [&](Index& index) {
    collect_loops(index, seen);
    index = index.simplified().mapped([&](const Loop& loop) {
      return Loop{std::ranges::find(seen, loop) - seen.begin(), loop.extent};
    });
  });
}

}  // namespace

void number_loops(Command& command) {
  if (auto* raster = command.as<Raster>()) {
    for (Copy& copy : raster->copies) number_loops_of(copy);
  } else {
    number_loops_of(command);
  }
}

Builder::Builder(Backend& backend, Limits limits) : backend_(backend), limits_(limits) {}

Value Builder::add_value(ValueInfo info, Facts facts) {
  if (static_cast<int64_t>(info.shape.size()) > limits_.rank) {
    fail(ErrorKind::Limit, "a tensor of {} axes exceeds the limit of {}; raise Limits::rank", info.shape.size(),
         limits_.rank);
  }
  const int64_t size_bytes = checked_mul(element_count(info.shape), element_bytes(info.type));
  if (size_bytes > limits_.tensor_bytes) {
    fail(ErrorKind::Limit,
         "a tensor of shape {} is too large: its {} bytes exceed the limit of {}; raise Limits::tensor_bytes",
         to_string(info.shape), size_bytes, limits_.tensor_bytes);
  }
  addressable(size_bytes);
  program_.values.push_back(std::move(info));
  facts_.push_back(std::move(facts));
  return {this, static_cast<ValueId>(facts_.size() - 1)};
}

Value Builder::input(const std::string& name, DType type, const Shape& shape) {
  const Value value = add_value({.type = type, .shape = shape, .role = Role::Input, .name = name}, {});
  program_.inputs.push_back(value.id());
  return value;
}

Value Builder::input(const std::string& name, const Tensor& sample) {
  const Value value = input(name, sample.dtype(), sample.shape());
  facts_[value.id()].contents = sample;
  return value;
}

Value Builder::encoded(Encoding encoding, const std::string& name) {
  ValueInfo info{.shape = encoding.codes.shape(), .role = Role::Constant, .name = name};
  info.weight = encoded_weight(std::move(encoding));
  std::string key = info.weight->key + name;
  // Products that may round need a value of their own. Its contents are the same, so the store still makes one copy.
  if (kBuildsIntegerProducts && info.weight->encoding->may_round_activations) key.insert(0, "rounding ");
  std::vector<ValueId>& known = shared_[std::move(key)];
  if (known.empty()) known.push_back(add_value(std::move(info), {.constant = true}).id());
  return {this, known.front()};
}

Value Builder::constant(const Tensor& tensor, const std::string& name) {
  if (is_four_bit(tensor.dtype())) {
    const DType type = is_unsigned(tensor.dtype()) ? DType::UInt8 : DType::Int8;
    return tensor.size() == 0 ? constant(Tensor(type, tensor.shape())) : cast(encoded({tensor}, name), type);
  }
  return add_value(
      {.type = tensor.dtype(), .shape = tensor.shape(), .role = Role::Constant, .name = name, .constant = tensor},
      {.constant = true});
}

Value Builder::shared_constant(const std::string& key, const std::function<Tensor()>& make) {
  std::vector<ValueId>& known = shared_[key];
  if (known.empty()) known.push_back(constant(make()).id());
  return {this, known.front()};
}

Value Builder::scalar(double number, DType type) {
  return shared_constant(text("{} {}", static_cast<int>(type), std::bit_cast<uint64_t>(number)),
                         [&] { return Tensor::of<double>({}, {number}).cast(type); });
}

Value Builder::variable(const std::shared_ptr<Variable>& variable, const std::string& name) {
  std::vector<ValueId>& known = shared_[text("variable {}", static_cast<const void*>(variable.get()))];
  if (known.empty()) {
    ValueInfo info{.type = variable->dtype(), .shape = variable->shape(), .role = Role::Variable, .name = name};
    info.variable = variable;
    known.push_back(add_value(std::move(info), {}).id());
  }
  return {this, known.front()};
}

bool Builder::is_constant(Value value) const { return facts_[value.id()].constant; }

void Builder::set_origin(const std::string& origin) {
  if (program_.origins[origin_] == origin) return;
  origin_ = static_cast<int32_t>(program_.origins.size());
  program_.origins.push_back(origin);
}

Values Builder::emit(Command command, const std::vector<Result>& results, bool share) {
  number_loops(command);
  command.origin = origin_;
  command.phase = phase_;

  std::string key;
  if (share) {
    key = describe(command) + to_string(results.front().type) + to_string(results.front().shape);
    if (const auto found = shared_.find(key); found != shared_.end()) {
      Values values;
      for (const ValueId id : found->second) values.emplace_back(this, id);
      return values;
    }
  }
  const bool constant = std::ranges::all_of(reads_of(command), [&](ValueId read) { return facts_[read].constant; });
  const auto producer = static_cast<int64_t>(program_.commands.size());
  Values values;
  for_each_write(command, [&](ValueId& id) {
    const Result& result = results[values.size()];
    id = values.emplace_back(add_value({.type = result.type, .shape = result.shape}, {producer, constant})).id();
  });
  if (share) shared_.emplace(std::move(key), writes_of(command));
  program_.commands.push_back(std::move(command));
  return values;
}

void Builder::override_gradient(Value value, GradientOverride replacement) {
  overrides_[value.id()] = std::move(replacement);
}

const GradientOverride* Builder::gradient_override(ValueId value) const {
  const auto found = overrides_.find(value);
  return found == overrides_.end() ? nullptr : &found->second;
}

void Builder::lay_out_like(Value value, Value model) {
  ValueInfo& info = program_.values[value.id()];
  const bool open = info.role == Role::Computed && info.layout_like == kNoValue && model.id() < value.id();
  if (open && info.shape == model.shape()) info.layout_like = model.id();
}

Tensor Builder::contents_of_leaf(ValueId value) {
  const ValueInfo& info = program_.values[value];
  if (info.role == Role::Constant) return info.weight ? WeightStore().borrow(*info.weight) : info.constant;
  if (info.role == Role::Variable) {
    assumes_variables_ = true;
    return info.variable->read();
  }
  const std::optional<Tensor>& contents = facts_[value].contents;
  if (!contents && info.role == Role::Computed)
    fail(ErrorKind::Unsupported, "a shape differs from turn to turn of a scan");
  if (!contents)
    fail(ErrorKind::Unsupported, "a shape depends on the contents of input \"{}\": give example data", info.name);
  if (info.role == Role::Input) {
    const size_t number = std::ranges::find(program_.inputs, value) - program_.inputs.begin();
    if (!assumed_inputs_.contains(number)) assumed_inputs_[number] = contents->clone();
  }
  return *contents;
}

void Builder::precompute(const Values& values) {
  std::vector<ValueId> unknown;
  for (const Value& value : values) {
    ensure(&value.builder() == this, "a value is evaluated by its own builder");
    if (facts_[value.id()].producer >= 0 && !facts_[value.id()].contents) unknown.push_back(value.id());
  }
  if (unknown.empty()) return;
  ProgramSlice slice = slice_of(*this, unknown, [&](ValueId id) { return facts_[id].contents.has_value(); });
  // A result of a scan may need only a few of its operands.
  ValueFlags needed(slice.program.values.size());
  for (const ValueId root : slice.roots) needed[root] = true;
  flag_upstream(slice.program.commands, needed);
  bool constant = true;
  for (const auto& [original, id] : slice.leaves) {
    ValueInfo& leaf = slice.program.values[id];
    if (leaf.role == Role::Constant || !needed[id]) continue;
    constant &= facts_[original].constant;
    leaf = {.type = leaf.type, .shape = leaf.shape, .role = Role::Constant, .constant = contents_of_leaf(original)};
  }
  slice.program.outputs = slice.roots;
  const std::vector<Tensor> results = run_once(std::move(slice.program), backend_);
  for (size_t i = 0; i < unknown.size(); ++i) {
    facts_[unknown[i]].contents = results[i];
    facts_[unknown[i]].constant |= constant;
  }
}

std::vector<Tensor> Builder::evaluate(const Values& values) {
  precompute(values);
  std::vector<Tensor> contents;
  for (const Value& value : values) {
    contents.push_back(contents_of_leaf(value.id()));
    if (!is_constant(value) && !assumed_values_.contains(value.id()))
      assumed_values_[value.id()] = contents.back().clone();
  }
  return contents;
}

Tensor Builder::evaluate(Value value) { return evaluate(Values{value}).front(); }

}  // namespace regio
